/* The jobs that describe, list, make, move and delete. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/files/job.h"
#include "worker/volume/beneath.h"
#include "worker/volume/layers.h"
#include "worker/volume/metadata.h"

enum {
    LISTING_MAX_ENTRIES = 20000,
    LISTING_MAX_PATH_BYTES = 4000000,
};

int job_fail(struct file_job *job, const struct path *path, int error)
{
    static const struct {
        int error;
        enum failure_code code;
        const char *words;
    } reasons[] = {
        {ENOENT, FAILURE_NOT_FOUND, "does not exist"},
        {ENOTDIR, FAILURE_CONFLICT, "needs a folder where there is a file"},
        {EISDIR, FAILURE_CONFLICT, "is a folder"},
        {EEXIST, FAILURE_CONFLICT, "already exists"},
        {ENOTEMPTY, FAILURE_CONFLICT, "is a folder that is not empty"},
        {EBUSY, FAILURE_CONFLICT, "is in use as a mount point"},
        {EXDEV, FAILURE_FORBIDDEN, "goes through a link that is absolute or leads out of the working folder"},
        {ELOOP, FAILURE_BAD_REQUEST, "goes through links that form a loop"},
        {EACCES, FAILURE_FORBIDDEN, "has permissions that forbid this"},
        {EPERM, FAILURE_FORBIDDEN, "has permissions that forbid this"},
        {EROFS, FAILURE_FORBIDDEN, "is on a file system that is read-only"},
        {ENAMETOOLONG, FAILURE_BAD_REQUEST, "has a name that is too long, or is nested too deeply"},
        {EINVAL, FAILURE_BAD_REQUEST, "cannot be moved into itself"},
        {ENXIO, FAILURE_BAD_REQUEST, "is not a regular file"},
        {EFBIG, FAILURE_TOO_LARGE, "is too large for this"},
        {ENOSPC, FAILURE_TOO_LARGE, "does not fit: the disk is full"},
        {EDQUOT, FAILURE_TOO_LARGE, "does not fit: the disk quota is used up"},
    };
    if (job->failure.code)
        return job->failure.code;
    char *shown = path_show(path, "");
    const char *name = *shown ? shown : "The working folder";
    size_t i = 0;
    while (i < COUNT_OF(reasons) && reasons[i].error != -error)
        i++;
    if (i < COUNT_OF(reasons))
        failure_set(&job->failure, reasons[i].code, "%s %s.", name, reasons[i].words);
    else
        failure_set(&job->failure, FAILURE_UNAVAILABLE, "%s: %s.", name, strerror(-error));
    free(shown);
    return job->failure.code;
}

static json_t *entry_new(const struct path *path, const char *below, const struct stat *status)
{
    mode_t mode = status->st_mode;
    const char *type = S_ISREG(mode) ? "file" : S_ISDIR(mode) ? "folder" : S_ISLNK(mode) ? "link" : "other";
    char *shown = path_show(path, below);
    const char *name = path_name(shown);
    json_t *entry = json_pack("{so so ss sI si sI}", "name", json_from_bytes(name, strlen(name)), "path",
                              json_from_bytes(shown, strlen(shown)), "type", type, "size",
                              (json_int_t)(S_ISDIR(mode) ? 0 : status->st_size), "mode", (int)(mode & 07777),
                              "modified_at",
                              (json_int_t)status->st_mtim.tv_sec * 1000 + status->st_mtim.tv_nsec / 1000000);
    free(shown);
    return entry;
}

/* Where an open file lies, as Linux knows it. */
static bool locate(int handle, char place[PATH_MAX])
{
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", handle);
    ssize_t size = readlink(link, place, PATH_MAX - 1);
    place[size > 0 ? size : 0] = '\0';
    return size > 0;
}

bool job_locate(const struct file_job *job, int handle, char below[PATH_MAX])
{
    char root[PATH_MAX], place[PATH_MAX];
    if (!locate(job->root, root) || !locate(handle, place) || !text_starts_with(place, root))
        return false;
    const char *rest = place + strlen(root);
    snprintf(below, PATH_MAX, "%s", rest + (*rest == '/'));
    return true;
}

/* What `path` reaches through any links, or NULL if that is nothing beneath the job's root. */
static json_t *follow(const struct file_job *job, const struct path *path)
{
    int handle = beneath_open(job->root, path->relative, O_PATH);
    if (handle < 0)
        return NULL;
    char below[PATH_MAX];
    struct stat status;
    json_t *entry = NULL;
    if (job_locate(job, handle, below) && fstat(handle, &status) == 0)
        entry = entry_new(&(struct path){path->root}, below, &status);
    close(handle);
    return entry;
}

static void add_link_target(const struct file_job *job, json_t *entry, int folder, const char *name)
{
    char target[PATH_MAX] = "";
    ssize_t size = readlinkat(folder, name, target, sizeof target - 1);
    if (size <= 0)
        return;
    json_object_set_new(entry, "target", json_from_bytes(target, size));
    /* An absolute target is a path as the session sees it, which the host would read differently. */
    struct path path;
    struct failure ignored;
    if (path_parse(&path, *target == '/' ? target : json_get_text(entry, "path"), job->aliases, &ignored) ==
            0 &&
        path.root == job->path.root)
        json_object_set_new(entry, "leads_to", follow(job, &path));
}

void job_describe(struct file_job *job, const struct path *path, int fd, const struct stat *status)
{
    json_t *entry = entry_new(path, "", status);
    if (S_ISREG(status->st_mode))
        json_object_set_new(entry, "attributes", metadata_read(fd));
    json_object_set_new(job->reply, "entry", entry);
}

static json_t *member_entry_new(const struct file_job *job, const struct walk_entry *member, size_t *bytes)
{
    json_t *entry = entry_new(&job->path, member->path, &member->status);
    *bytes += strlen(job->path.relative) + strlen(member->path);
    if (S_ISLNK(member->status.st_mode)) {
        add_link_target(job, entry, member->folder, member->name);
        *bytes += member->status.st_size;
    }
    json_t *metadata =
        S_ISREG(member->status.st_mode) ? metadata_read_member(member->folder, member->name) : NULL;
    if (metadata) {
        *bytes += json_dumpb(metadata, NULL, 0, JSON_COMPACT);
        json_object_set_new(entry, "attributes", metadata);
    }
    return entry;
}

json_t *job_entry_below(const struct file_job *job, const char *below, size_t *bytes)
{
    char *path = text_format("%s%s%s", job->path.relative, *job->path.relative ? "/" : "", below);
    struct walk_entry member = {beneath_open_parent(job->root, path, false), path_name(below), below};
    free(path);
    if (member.folder < 0)
        return NULL;
    json_t *entry = fstatat(member.folder, member.name, &member.status, AT_SYMLINK_NOFOLLOW) == 0
                        ? member_entry_new(job, &member, bytes)
                        : NULL;
    close(member.folder);
    return entry;
}

/* Takes `handle`, which may be a negated errno. */
static int describe_handle(struct file_job *job, const struct path *path, int handle)
{
    struct stat status;
    if (handle < 0)
        return job_fail(job, path, handle == -ENOTDIR ? -ENOENT : handle);
    int rv = beneath_stat_afresh(handle, &status);
    if (rv == 0) {
        job_describe(job, path, handle, &status);
        if (S_ISLNK(status.st_mode))
            add_link_target(job, json_object_get(job->reply, "entry"), handle, "");
    }
    close(handle);
    return rv ? job_fail(job, path, rv) : 0;
}

int job_stat(struct file_job *job)
{
    return describe_handle(job, &job->path, beneath_open(job->root, job->path.relative, O_PATH | O_NOFOLLOW));
}

struct listing {
    const struct file_job *job;
    struct buffer entries; /* Of `json_t *`. */
    size_t path_bytes;
};

static int list_visit(void *context, const struct walk_entry *found)
{
    struct listing *listing = context;
    if (listing->entries.size / sizeof(json_t *) >= LISTING_MAX_ENTRIES ||
        listing->path_bytes > LISTING_MAX_PATH_BYTES)
        return -E2BIG;
    json_t *entry = member_entry_new(listing->job, found, &listing->path_bytes);
    buffer_append(&listing->entries, &entry, sizeof entry);
    return found->depth < listing->job->depth ? WALK_ON : WALK_PAST;
}

static int compare_entries(const void *left, const void *right)
{
    return strcmp(json_get_text(*(json_t *const *)left, "path"),
                  json_get_text(*(json_t *const *)right, "path"));
}

int job_list(struct file_job *job)
{
    int folder = beneath_open(job->root, job->path.relative, O_PATH | O_DIRECTORY);
    if (folder < 0)
        return job_fail(job, &job->path, folder);
    struct listing listing = {.job = job};
    int rv = beneath_walk(folder, &(struct walker){.visit = list_visit}, &listing);

    json_t **entries = (json_t **)listing.entries.data;
    size_t count = listing.entries.size / sizeof *entries;
    if (count > 1)
        qsort(entries, count, sizeof *entries, compare_entries);
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(array, entries[i]);
    buffer_free(&listing.entries);
    json_object_set_new(job->reply, "entries", array);
    json_object_set_new(job->reply, "truncated", json_boolean(rv == -E2BIG));
    int described = describe_handle(job, &job->path, folder);
    return rv && rv != -E2BIG ? job_fail(job, &job->path, rv) : described;
}

static int refuse_root(struct file_job *job)
{
    failure_set(&job->failure, FAILURE_BAD_REQUEST,
                "The top folder itself cannot be moved, replaced or deleted.");
    return failure_hint(&job->failure, "Name a file or a folder in it.");
}

int job_delete(struct file_job *job)
{
    if (!*job->path.relative)
        return refuse_root(job);
    int parent = job_open_parent(job, &job->path, false);
    if (parent < 0)
        return job_fail(job, &job->path, parent == -ENOTDIR ? -ENOENT : parent);
    int rv = beneath_remove(parent, path_name(job->path.relative));
    close(parent);
    return rv ? job_fail(job, &job->path, rv) : 0;
}

static int rename_to_new(int from, const char *name, int to, const char *new_name)
{
    if (renameat2(from, name, to, new_name, RENAME_NOREPLACE) == 0)
        return 0;
    /* NFS has no RENAME_NOREPLACE, and a layered volume cannot simply rename a folder. */
    if (errno != EINVAL && errno != EXDEV)
        return -errno;
    if (linkat(from, name, to, new_name, 0) == 0)
        return unlinkat(from, name, 0) == 0 ? 0 : -errno;
    /* A folder takes no second link, but Linux first says whether the name is taken. */
    return errno == EPERM ? layers_rename(from, name, to, new_name) : -errno;
}

int job_move(struct file_job *job)
{
    if (!*job->path.relative || !*job->to.relative)
        return refuse_root(job);
    if (job->path.root != job->to.root)
        return failure_set(&job->failure, FAILURE_BAD_REQUEST,
                           "A file cannot be moved between /tmp and the working folder; copy it instead.");
    /* First, so that a missing source leaves no new folders behind. */
    if (job_stat(job) != 0)
        return job->failure.code;
    int from = job_open_parent(job, &job->path, false);
    if (from < 0)
        return job_fail(job, &job->path, from);
    int to = job_open_parent(job, &job->to, true);
    int rv = to;
    if (to >= 0) {
        const char *name = path_name(job->path.relative), *new_name = path_name(job->to.relative);
        rv =
            job->only_new ? rename_to_new(from, name, to, new_name) : layers_rename(from, name, to, new_name);
        close(to);
    }
    close(from);
    if (rv)
        return job_fail(job, &job->to, rv);
    return describe_handle(job, &job->to, beneath_open(job->root, job->to.relative, O_PATH | O_NOFOLLOW));
}

int job_make_folder(struct file_job *job)
{
    int folder = beneath_open(job->root, job->path.relative, O_PATH | O_DIRECTORY);
    json_object_set_new(job->reply, "created", json_boolean(folder == -ENOENT));
    if (folder == -ENOENT && job_check_way(job, &job->path) == 0)
        folder = beneath_make_folder(job->root, job->path.relative);
    return folder < 0 ? job_fail(job, &job->path, folder) : describe_handle(job, &job->path, folder);
}
