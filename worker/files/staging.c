#include "worker/files/staging.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernelgate/crypto.h"
#include "kernelgate/file.h"
#include "kernelgate/text.h"
#include "worker/files/path.h"
#include "worker/volume/beneath.h"

/* A note is a link that has the file's name, and leads to its folder. */
static char notes[PATH_MAX];

static void remove_note(const char *name)
{
    char *note = text_format("%s/%s", notes, name);
    unlink(note);
    free(note);
}

/* It is no reason to refuse an upload if this fails. */
static void make_note(int folder, const char *name)
{
    char link[32], place[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", folder);
    char *note = text_format("%s/%s", notes, name);
    if (readlink(link, place, sizeof place - 1) <= 0 || symlink(place, note) != 0)
        unlink(note);
    free(note);
}

int staging_start(const char *notes_folder)
{
    snprintf(notes, sizeof notes, "%s", notes_folder);
    DIR *folder = folder_make(notes, 0700) == 0 ? opendir(notes) : NULL;
    if (!folder)
        return -errno;
    for (const struct dirent *note; (note = readdir(folder));) {
        if (!text_starts_with(note->d_name, STAGING_PREFIX))
            continue;
        char *left = text_format("%s/%s", note->d_name, note->d_name);
        if (unlinkat(dirfd(folder), left, 0) == 0 || errno == ENOENT)
            remove_note(note->d_name);
        free(left);
    }
    closedir(folder);
    return 0;
}

/* Missing parents are made only once the upload is whole. */
static int open_nearest_parent(int root, const char *path)
{
    char parent[PATH_MAX];
    snprintf(parent, sizeof parent, "%s", path);
    for (;;) {
        char *slash = strrchr(parent, '/');
        *(slash ? slash : parent) = '\0';
        int folder = beneath_open(root, parent, O_PATH | O_DIRECTORY);
        if (folder != -ENOENT || !*parent)
            return folder;
    }
}

static void make_up_name(char *name, size_t size)
{
    char tag[17];
    crypto_random_hex(tag, sizeof tag);
    snprintf(name, size, STAGING_PREFIX "%s", tag);
}

int staging_open(struct staged_file *file, int root, const char *path)
{
    int folder = open_nearest_parent(root, path);
    if (folder < 0)
        return folder;
    file->fd = openat(folder, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    int error = file->fd < 0 ? errno : 0;
    if (error != EOPNOTSUPP) {
        close(folder);
        return -error;
    }
    file->folder = folder;
    make_up_name(file->name, sizeof file->name);
    make_note(folder, file->name);
    file->fd = openat(folder, file->name, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
    return file->fd < 0 ? -errno : 0;
}

/* linkat cannot replace a file, so that takes a temporary name and a rename. */
static int link_nameless(const struct staged_file *file, int parent, const char *name, bool only_new)
{
    char source[32], temporary[sizeof file->name];
    snprintf(source, sizeof source, "/proc/self/fd/%d", file->fd);
    make_up_name(temporary, sizeof temporary);
    if (linkat(AT_FDCWD, source, parent, only_new ? name : temporary, AT_SYMLINK_FOLLOW) != 0)
        return -errno;
    if (only_new || renameat(parent, temporary, parent, name) == 0)
        return 0;
    int error = errno;
    unlinkat(parent, temporary, 0);
    return -error;
}

int staging_put_in_place(struct staged_file *file, int parent, const char *name, bool only_new)
{
    if (!*file->name)
        return link_nameless(file, parent, name, only_new);
    if (only_new) /* NFS has no RENAME_NOREPLACE. */
        return linkat(file->folder, file->name, parent, name, 0) == 0 ? 0 : -errno;
    return renameat(file->folder, file->name, parent, name) == 0 ? 0 : -errno;
}

/* It is closed first: NFS and FUSE keep an open file that is unlinked, under another hidden name. */
void staging_close(struct staged_file *file)
{
    if (file->fd >= 0)
        close(file->fd);
    if (*file->name) {
        unlinkat(file->folder, file->name, 0);
        close(file->folder);
        remove_note(file->name);
    }
    *file = (struct staged_file){.fd = -1};
}
