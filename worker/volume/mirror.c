#include "worker/volume/mirror.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/fs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "kernelgate/disk.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "worker/volume/metadata.h"

enum {
    COPY_STEP_BYTES = 8 << 20,
    COMPARE_STEP_BYTES = 1 << 17,
};

struct mirroring {
    struct mirror *mirror;
    int folders[BENEATH_MAX_DEPTH + 1]; /* The target, and those beneath it that the walk is in; or -1. */
    json_t *first_names;                /* By inode, of the files that have several. */
};

static bool is_stopped(const struct mirror *mirror)
{
    return mirror->stop && *mirror->stop;
}

int mirror_set_attributes(int target, const struct stat *status)
{
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, status->st_mtim};
    return fchmod(target, status->st_mode & 01777) == 0 && futimens(target, times) == 0 ? 0 : -errno;
}

/* Holes stay holes. A file that grows meanwhile is cut at `size`. */
static int copy_bytes(const struct mirror *mirror, int source, off_t size, int target)
{
    for (off_t at = 0; at < size && (at = lseek(source, at, SEEK_DATA)) >= 0;) {
        off_t hole = lseek(source, at, SEEK_HOLE), end = MIN(hole > at ? hole : size, size);
        if (lseek(target, at, SEEK_SET) < 0)
            return -errno;
        while (at < end) {
            size_t step = (size_t)MIN(end - at, COPY_STEP_BYTES);
            if (is_stopped(mirror))
                return -ECANCELED;
            ssize_t sent =
                disk_admits(target, (int64_t)step, size) ? sendfile(target, source, &at, step) : -1;
            if (sent <= 0)
                return sent < 0 ? -errno : 0;
        }
    }
    return 0;
}

int mirror_fill_file(struct mirror *mirror, int source, const struct stat *status, int target)
{
    if (lseek(target, 0, SEEK_END) > 0 && ftruncate(target, 0) != 0)
        return -errno;
    /* The file matters more than its metadata, which the target's disk may be unable to keep. */
    json_t *metadata = metadata_read(source);
    metadata_replace(target, metadata);
    json_decref(metadata);
    if (status->st_size > 0 && ioctl(target, FICLONE, source) == 0) {
        mirror->has_cloned = true;
        return mirror_set_attributes(target, status);
    }
    int rv = copy_bytes(mirror, source, status->st_size, target);
    if (rv == 0 && ftruncate(target, status->st_size) != 0)
        rv = -errno;
    return rv != 0 ? rv : mirror_set_attributes(target, status);
}

int mirror_copy_file(struct mirror *mirror, const struct walk_entry *entry, int to, const char *name)
{
    int source = beneath_open_member(entry->folder, entry->name, 0);
    if (source < 0)
        return source == -ENOENT || source == -ELOOP ? 0 : source; /* It has gone since it was listed. */
    int target = openat(to, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int rv = target < 0 ? -errno : mirror_fill_file(mirror, source, &entry->status, target);
    if (target >= 0)
        close(target);
    close(source);
    return rv;
}

bool mirror_files_agree(int left, int right)
{
    char *ours = memory_new(COMPARE_STEP_BYTES), *theirs = memory_new(COMPARE_STEP_BYTES);
    bool agree = true;
    ssize_t size = 1;
    for (off_t at = 0; agree && size > 0; at += size) {
        size = pread(left, ours, COMPARE_STEP_BYTES, at);
        agree = size >= 0 && pread(right, theirs, COMPARE_STEP_BYTES, at) == size &&
                memcmp(ours, theirs, (size_t)size) == 0;
    }
    free(ours);
    free(theirs);
    return agree;
}

static int put_link(const struct walk_entry *entry, int to)
{
    char wanted[PATH_MAX] = "", found[PATH_MAX] = "";
    if (readlinkat(entry->folder, entry->name, wanted, sizeof wanted - 1) < 0)
        return errno == ENOENT ? 0 : -errno;
    if (readlinkat(to, entry->name, found, sizeof found - 1) >= 0) {
        if (strcmp(wanted, found) == 0)
            return 0;
        unlinkat(to, entry->name, 0);
    }
    if (symlinkat(wanted, to, entry->name) != 0)
        return -errno;
    utimensat(to, entry->name, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, entry->status.st_mtim},
              AT_SYMLINK_NOFOLLOW);
    return 0;
}

/* False unless the entry is a further name of a file that has been made already, and now has that name too.
 */
static bool put_further_name(struct mirroring *mirroring, const struct walk_entry *entry, int to)
{
    if (entry->status.st_nlink < 2)
        return false;
    char inode[24];
    snprintf(inode, sizeof inode, "%ju", (uintmax_t)entry->status.st_ino);
    const char *first = json_string_value(json_object_get(mirroring->first_names, inode));
    if (!first) {
        json_object_set_new(mirroring->first_names, inode, json_string_nocheck(entry->path));
        return false;
    }
    const char *slash = strrchr(first, '/');
    int parent = beneath_open_parent(mirroring->folders[0], first, false);
    if (parent < 0)
        return false;
    bool linked = linkat(parent, slash ? slash + 1 : first, to, entry->name, 0) == 0;
    close(parent);
    return linked;
}

static int put(struct mirroring *mirroring, const struct walk_entry *entry, int to)
{
    struct mirror *mirror = mirroring->mirror;
    switch (entry->status.st_mode & S_IFMT) {
    case S_IFDIR:
        if (mkdirat(to, entry->name, 0700) != 0 && errno != EEXIST)
            return -errno;
        mirroring->folders[entry->depth] = beneath_open_member(to, entry->name, O_DIRECTORY);
        return MIN(mirroring->folders[entry->depth], 0);
    case S_IFREG:
        if (put_further_name(mirroring, entry, to))
            return 0;
        return mirror->put_file ? mirror->put_file(mirror, entry, to)
                                : mirror_copy_file(mirror, entry, to, entry->name);
    case S_IFLNK:
        return put_link(entry, to);
    case S_IFIFO:
        return mkfifoat(to, entry->name, entry->status.st_mode & 0777) == 0 || errno == EEXIST ? 0 : -errno;
    default:
        return 0;
    }
}

static void close_folder(struct mirroring *mirroring, int depth)
{
    if (mirroring->folders[depth] >= 0)
        close(mirroring->folders[depth]);
    mirroring->folders[depth] = -1;
}

static int visit(void *context, const struct walk_entry *entry)
{
    struct mirroring *mirroring = context;
    struct mirror *mirror = mirroring->mirror;
    int to = mirroring->folders[entry->depth - 1];
    if (is_stopped(mirror))
        return -ECANCELED;
    int rv = mirror->admit ? mirror->admit(mirror, entry, to) : WALK_ON;
    if (rv == WALK_ON)
        rv = put(mirroring, entry, to);
    if (rv >= 0 || rv == -ECANCELED || !mirror->failed)
        return rv;
    mirror->failed(mirror, entry->path, -rv);
    return WALK_PAST;
}

static int leave(void *context, const struct walk_entry *entry)
{
    struct mirroring *mirroring = context;
    struct stat made;
    const struct stat *wanted = &entry->status;
    /* Setting them anyway would look like a change to whoever watches the folder. */
    if (fstat(mirroring->folders[entry->depth], &made) != 0 || made.st_mode != wanted->st_mode ||
        memcmp(&made.st_mtim, &wanted->st_mtim, sizeof made.st_mtim) != 0)
        mirror_set_attributes(mirroring->folders[entry->depth], wanted);
    close_folder(mirroring, entry->depth);
    return 0;
}

int mirror_folder(struct mirror *mirror, int from, int to)
{
    struct mirroring mirroring = {.mirror = mirror, .folders = {to}, .first_names = json_object()};
    for (int depth = 1; depth <= BENEATH_MAX_DEPTH; depth++)
        mirroring.folders[depth] = -1;
    int rv = beneath_walk(from, &(struct walker){visit, leave, .thorough = true}, &mirroring);
    for (int depth = 1; depth <= BENEATH_MAX_DEPTH; depth++)
        close_folder(&mirroring, depth);
    json_decref(mirroring.first_names);
    return rv;
}
