#include "worker/volume/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "kernelgate/crypto.h"
#include "kernelgate/log.h"
#include "kernelgate/memory.h"
#include "worker/volume/beneath.h"

/* An empty file takes an inode and a name, so it is not free. */
enum {
    MIN_ENTRY_BYTES = 256,
    HOIST_DEPTH = BENEATH_MAX_DEPTH - 8,
    HOIST_PATH_BYTES = 3000
};

int tree_open(const char *path)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0 && faccessat(fd, ".", X_OK, 0) == 0)
        return fd;
    if (fd >= 0)
        close(fd);
    else if (errno == ENOENT)
        return -1;
    return chmod(path, 0700) == 0 ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
}

static int add_size(void *context, const struct walk_entry *entry)
{
    int64_t bytes = entry->status.st_blocks * S_BLKSIZE;
    *(int64_t *)context += bytes > MIN_ENTRY_BYTES ? bytes : MIN_ENTRY_BYTES;
    return WALK_ON;
}

int64_t tree_measure(const char *path)
{
    int64_t bytes = 0;
    int fd = tree_open(path);
    if (fd < 0)
        return 0;
    int result = beneath_walk(fd, &(struct walker){.visit = add_size, .thorough = true}, &bytes);
    close(fd);
    return result == -ENAMETOOLONG ? -1 : bytes;
}

static int stop_at_first(void *context, const struct walk_entry *entry)
{
    return -ENOTEMPTY;
}

bool tree_is_empty(const char *path)
{
    int fd = tree_open(path);
    if (fd < 0)
        return errno == ENOENT;
    int result = beneath_walk(fd, &(struct walker){.visit = stop_at_first, .thorough = true}, NULL);
    close(fd);
    return result == 0;
}

struct syncing {
    time_t since;
    bool waits;
};

static int sync_entry(void *context, const struct walk_entry *entry)
{
    const struct syncing *syncing = context;
    mode_t mode = entry->status.st_mode;
    if (entry->status.st_ctime < syncing->since || !(S_ISREG(mode) || S_ISDIR(mode)))
        return WALK_ON;
    int fd = openat(entry->folder, entry->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return WALK_ON;
    if (!syncing->waits)
        sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    int result = !syncing->waits || fsync(fd) == 0 || errno == EINVAL ? WALK_ON : -errno;
    close(fd);
    return result;
}

int tree_sync(const char *path, time_t since)
{
    static const struct walker walker = {.visit = sync_entry};
    int fd = tree_open(path);
    if (fd < 0)
        return -errno;
    /* With all the writing started first, one commit of the file system's journal covers every file. */
    beneath_walk(fd, &walker, &(struct syncing){since, false});
    int result = beneath_walk(fd, &walker, &(struct syncing){since, true});
    if (result == 0 && fsync(fd) != 0)
        result = -errno;
    close(fd);
    return result;
}

struct hoisting {
    int top;
    bool moved;
};

/* Moves each folder that lies too deep for a walk up to the top. */
static int hoist(void *context, const struct walk_entry *entry)
{
    struct hoisting *hoisting = context;
    if (!S_ISDIR(entry->status.st_mode))
        return WALK_ON;
    /* A folder whose mode cannot be changed cannot be moved or emptied either. */
    if (fchmodat(entry->folder, entry->name, 0700, AT_SYMLINK_NOFOLLOW) != 0)
        return WALK_PAST;
    if (entry->depth < HOIST_DEPTH && strlen(entry->path) < HOIST_PATH_BYTES)
        return WALK_ON;
    char name[17];
    crypto_random_hex(name, sizeof name);
    hoisting->moved |= renameat(entry->folder, entry->name, hoisting->top, name) == 0;
    return WALK_PAST;
}

static bool hoist_deep_folders(const char *path)
{
    struct hoisting hoisting = {tree_open(path)};
    if (hoisting.top < 0)
        return false;
    beneath_walk(hoisting.top, &(struct walker){.visit = hoist}, &hoisting);
    close(hoisting.top);
    return hoisting.moved;
}

void tree_remove(const char *path)
{
    const char *slash = strrchr(path, '/');
    char *parent = memory_copy(path, slash - path);
    int folder = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC), result;
    do
        result = folder < 0 ? -errno : beneath_remove(folder, slash + 1);
    while (result == -ENAMETOOLONG && hoist_deep_folders(path));
    if (result != 0 && result != -ENOENT)
        log_warning("cannot remove %s: %s", path, strerror(-result));
    if (folder >= 0)
        close(folder);
    free(parent);
}

static int unshare_file(void *context, const struct walk_entry *entry)
{
    static const char DRAFT[] = ".kernelgate-copy";
    if (!S_ISREG(entry->status.st_mode) || entry->status.st_nlink < 2)
        return WALK_ON;
    int from = beneath_open_member(entry->folder, entry->name, 0);
    if (from < 0)
        return from;
    unlinkat(entry->folder, DRAFT, 0);
    int to =
        openat(entry->folder, DRAFT, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, entry->status.st_mode & 0777);
    ssize_t sent = to < 0 ? -1 : 1;
    while (sent > 0)
        sent = sendfile(to, from, NULL, 1 << 30);
    const struct timespec times[] = {entry->status.st_atim, entry->status.st_mtim};
    bool done = sent == 0 && futimens(to, times) == 0 &&
                renameat(entry->folder, DRAFT, entry->folder, entry->name) == 0;
    int result = done ? WALK_ON : -errno;
    close(from);
    if (to >= 0)
        close(to);
    return result;
}

int tree_unshare(const char *path)
{
    int fd = tree_open(path);
    if (fd < 0)
        return -errno;
    int result = beneath_walk(fd, &(struct walker){.visit = unshare_file, .thorough = true}, NULL);
    close(fd);
    return result == 0 ? tree_sync(path, 0) : result;
}
