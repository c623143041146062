#include "worker/workspaces/dir.h"

#include <assert.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernelgate/crypto.h"
#include "kernelgate/file.h"
#include "kernelgate/json.h"
#include "kernelgate/schema.h"
#include "kernelgate/text.h"
#include "kernelgate/user_name.h"
#include "worker/volume/tree.h"

#define OWN_FOLDER ".kernelgate"

enum {
    HOLDERS_FORMAT = 1
};

static int sync_path(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    int rv = fd >= 0 && (fsync(fd) == 0 || errno == EINVAL) ? 0 : -errno;
    if (fd >= 0)
        close(fd);
    return rv;
}

static int read_own_file(const struct workspace_dir *dir, const char *name, struct buffer *out)
{
    char *path = text_format("%s/" OWN_FOLDER "/%s", dir->path, name);
    int rv = file_read(path, out) == 0 ? 0 : -errno;
    free(path);
    return rv;
}

static int read_id(const struct workspace_dir *dir, char *id)
{
    struct buffer text = {.max_size = 100};
    int rv = read_own_file(dir, "id", &text);
    if (rv == 0 && (text.size == 0 || strspn(text.data, "0123456789abcdef") != sizeof dir->id - 1))
        rv = -EBADMSG;
    if (rv == 0)
        snprintf(id, sizeof dir->id, "%s", text.data);
    buffer_free(&text);
    return rv;
}

/* The folder is renamed into place whole, so of several workers that start at once only one gives the id. */
static int make_own_folder(const struct workspace_dir *dir)
{
    char id[sizeof dir->id];
    crypto_random_hex(id, sizeof id);
    char *own = text_format("%s/" OWN_FOLDER, dir->path), *draft = text_format("%s-%s", own, id);
    char *id_path = text_format("%s/id", draft), *trash = text_format("%s/trash", draft);
    bool made = mkdir(draft, 0700) == 0 && mkdir(trash, 0700) == 0 &&
                file_replace(id_path, id, strlen(id), 0600) == 0 && sync_path(id_path) == 0 &&
                sync_path(draft) == 0 && rename(draft, own) == 0;
    int rv = made ? sync_path(dir->path) : errno == ENOTEMPTY || errno == EEXIST ? 0 : -errno;
    tree_remove(draft);
    free(own);
    free(draft);
    free(id_path);
    free(trash);
    return rv;
}

int dir_open(struct workspace_dir *dir, struct failure *failure)
{
    int rv = read_id(dir, dir->id);
    if (rv == -ENOENT && (rv = make_own_folder(dir)) == 0)
        rv = read_id(dir, dir->id);
    if (rv == 0)
        return 0;
    failure_set(failure, FAILURE_BAD_REQUEST,
                "Cannot use %s as workspaces.dir: its " OWN_FOLDER "/id gives: %s.", dir->path,
                strerror(-rv));
    return failure_hint(failure, "The user that the worker runs as must be able to write there.");
}

static int fail_disk(struct failure *failure, const char *what, int error)
{
    bool is_full = error == -ENOSPC || error == -EDQUOT;
    failure_set(failure, is_full ? FAILURE_TOO_LARGE : FAILURE_UNAVAILABLE, "The worker cannot %s: %s.", what,
                strerror(-error));
    return failure_hint(failure, "The operator should look at workspaces.dir on the worker's host.");
}

/* A file system that has been unmounted leaves an empty folder, which must not pass for the dir. */
static int check_same_dir(const struct workspace_dir *dir, struct failure *failure)
{
    char id[sizeof dir->id] = "";
    int rv = read_id(dir, id);
    if (rv != 0 && rv != -ENOENT)
        return fail_disk(failure, "read its workspaces", rv);
    if (text_equal(id, dir->id))
        return 0;
    failure_set(failure, FAILURE_UNAVAILABLE,
                "The worker's workspaces.dir is no longer the folder that it started with.");
    return failure_hint(failure, "The operator should mount it again, or restart the worker.");
}

static bool is_folder(DIR *parent, const struct dirent *member)
{
    struct stat status;
    return member->d_type == DT_DIR ||
           (fstatat(dirfd(parent), member->d_name, &status, 0) == 0 && S_ISDIR(status.st_mode));
}

/* Adds the members of `path` that are folders, or links to one, and pass `is_name`. It may be missing. */
static int read_folders(const char *path, bool (*is_name)(const char *), json_t *names)
{
    DIR *folder = opendir(path);
    if (!folder)
        return errno == ENOENT ? 0 : -errno;
    for (;;) {
        errno = 0;
        const struct dirent *member = readdir(folder);
        if (!member)
            break;
        if (is_name(member->d_name) && is_folder(folder, member))
            json_array_append_new(names, json_string(member->d_name));
    }
    int rv = -errno;
    closedir(folder);
    return rv;
}

static int read_users_folder(const struct workspace_dir *dir, const char *user, json_t *names)
{
    char *path = text_format("%s/%s", dir->path, user);
    int rv = read_folders(path, schema_is_id, names);
    free(path);
    return rv;
}

json_t *dir_list(const struct workspace_dir *dir, struct failure *failure)
{
    json_t *users = json_array(), *names = json_array(), *ids = json_array();
    int rv = read_folders(dir->path, user_name_is_stored, users);
    for (size_t i = 0; rv == 0 && i < json_array_size(users); i++) {
        const char *user = json_string_value(json_array_get(users, i));
        json_array_clear(names);
        rv = read_users_folder(dir, user, names);
        /* One user's folder that the worker may not enter must not hide everyone else's. */
        rv = rv == -EACCES ? 0 : rv;
        for (size_t j = 0; j < json_array_size(names); j++)
            json_array_append_new(ids,
                                  json_sprintf("%s:%s", user, json_string_value(json_array_get(names, j))));
    }
    json_decref(users);
    json_decref(names);
    if ((rv == 0 ? check_same_dir(dir, failure) : fail_disk(failure, "list its workspaces", rv)) == 0)
        return ids;
    json_decref(ids);
    return NULL;
}

/* Compares the names as they are listed, since some file systems would let `Ann` open the folder of `ann`. */
static int look_up(const struct workspace_dir *dir, const char *user, const char *name, size_t *count,
                   struct failure *failure)
{
    assert(user_name_is_stored(user) && schema_is_id(name));
    json_t *users = json_array(), *names = json_array();
    int rv = read_folders(dir->path, user_name_is_stored, users);
    if (rv == 0 && json_array_has_text(users, user))
        rv = read_users_folder(dir, user, names);
    bool found = json_array_has_text(names, name);
    *count = json_array_size(names);
    json_decref(users);
    json_decref(names);
    if (rv != 0)
        return fail_disk(failure, "read its workspaces", rv);
    if (check_same_dir(dir, failure) != 0)
        return failure->code;
    if (found)
        return 0;
    failure_set(failure, FAILURE_NOT_FOUND, "There is no workspace `%s`.", name);
    return failure_hint(failure, "GET /v1/workspaces lists yours. An upload or a new session makes one.");
}

int dir_find(const struct workspace_dir *dir, const char *user, const char *name, struct failure *failure)
{
    size_t count;
    return look_up(dir, user, name, &count, failure);
}

/* -EEXIST if the name is taken by a file, or by a folder that is spelt in another case. */
static int make_member(const char *parent, const char *name)
{
    char *path = text_format("%s/%s", parent, name);
    int rv = mkdir(path, 0755) == 0 ? sync_path(parent) : -errno;
    json_t *names = json_array();
    if (rv == -EEXIST && read_folders(parent, user_name_is_stored, names) == 0 &&
        json_array_has_text(names, name))
        rv = 0;
    json_decref(names);
    free(path);
    return rv;
}

int dir_make(const struct workspace_dir *dir, const char *user, const char *name, struct failure *failure)
{
    size_t count;
    int rv = look_up(dir, user, name, &count, failure);
    if (rv != FAILURE_NOT_FOUND)
        return rv;
    if ((int64_t)count >= dir->max_per_user) {
        failure_set(failure, FAILURE_TOO_LARGE, "You already have %zu workspaces, which is your quota.",
                    count);
        return failure_hint(failure, "Delete one, or ask the operator to raise workspaces.max_per_user.");
    }
    char *users_folder = text_format("%s/%s", dir->path, user);
    if ((rv = make_member(dir->path, user)) == 0)
        rv = make_member(users_folder, name);
    free(users_folder);
    if (rv == -EEXIST)
        return failure_set(
            failure, FAILURE_CONFLICT,
            "In workspaces.dir, %s/%s is taken by a file, or by a name that differs only in case.", user,
            name);
    return rv ? fail_disk(failure, "make the workspace", rv) : 0;
}

char *dir_move_to_trash(const struct workspace_dir *dir, const char *user, const char *name,
                        struct failure *failure)
{
    if (dir_find(dir, user, name, failure) != 0)
        return NULL;
    char tag[17];
    crypto_random_hex(tag, sizeof tag);
    char *path = text_format("%s/%s/%s", dir->path, user, name);
    char *trash = text_format("%s/" OWN_FOLDER "/trash/%s", dir->path, tag);
    /* Moving a folder needs leave to write in it, which its user's code may have taken away. */
    (void)!fchmodat(AT_FDCWD, path, 0700, AT_SYMLINK_NOFOLLOW);
    if (rename(path, trash) != 0) {
        fail_disk(failure, "delete the workspace", -errno);
        free(trash);
        trash = NULL;
    }
    free(path);
    return trash;
}

void dir_empty_trash(const struct workspace_dir *dir)
{
    char *trash = text_format("%s/" OWN_FOLDER "/trash", dir->path);
    json_t *names = json_array();
    read_folders(trash, schema_is_id, names);
    for (size_t i = 0; i < json_array_size(names); i++) {
        char *path = text_format("%s/%s", trash, json_string_value(json_array_get(names, i)));
        tree_remove(path);
        free(path);
    }
    json_decref(names);
    free(trash);
}

json_t *dir_load_holders(const struct workspace_dir *dir)
{
    struct buffer text = {0};
    json_t *record =
        read_own_file(dir, "holders.json", &text) == 0 ? json_load_stored(text.data, text.size) : NULL;
    json_t *holders = json_object(), *worker;
    const char *id;
    json_object_foreach(json_object_get(record, "holders"), id, worker)
    {
        if (json_get_integer(record, "format", 0) == HOLDERS_FORMAT && json_is_string(worker))
            json_object_set(holders, id, worker);
    }
    json_decref(record);
    buffer_free(&text);
    return holders;
}

bool dir_save_holders(const struct workspace_dir *dir, const json_t *holders)
{
    json_t *record = json_pack("{si sO}", "format", HOLDERS_FORMAT, "holders", holders);
    char *text = json_to_text(record), *path = text_format("%s/" OWN_FOLDER "/holders.json", dir->path);
    bool saved = file_replace(path, text, strlen(text), 0600) == 0 && sync_path(path) == 0;
    free(text);
    free(path);
    json_decref(record);
    return saved;
}
