#include "worker/volume/beneath.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int beneath_open(int root, const char *path, int flags)
{
    struct open_how how = {
        .flags = flags | O_CLOEXEC,
        .mode = flags & O_CREAT ? 0600 : 0,
        .resolve = RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS,
    };
    /* EAGAIN: a rename somewhere raced with a `..` in a link. */
    for (int tries = 0;; tries++) {
        int fd = (int)syscall(SYS_openat2, root, *path ? path : ".", &how, sizeof how);
        if (fd >= 0 || errno != EAGAIN || tries == 16)
            return fd >= 0 ? fd : -errno;
    }
}

int beneath_make_folder(int root, const char *path)
{
    int folder = beneath_open(root, path, O_PATH | O_DIRECTORY);
    if (folder != -ENOENT)
        return folder;

    char prefix[PATH_MAX];
    if (snprintf(prefix, sizeof prefix, "%s", path) >= (int)sizeof prefix)
        return -ENAMETOOLONG;
    folder = beneath_open(root, "", O_PATH | O_DIRECTORY);
    for (char *name = prefix; name && *name && folder >= 0;) {
        char *slash = strchr(name, '/');
        if (slash)
            *slash = '\0';
        int rv = mkdirat(folder, name, 0755) == 0 || errno == EEXIST ? 0 : -errno;
        close(folder);
        folder = rv ? rv : beneath_open(root, prefix, O_PATH | O_DIRECTORY);
        if (slash)
            *slash = '/';
        name = slash ? slash + 1 : NULL;
    }
    return folder;
}

int beneath_open_parent(int root, const char *path, bool make)
{
    const char *slash = strrchr(path, '/');
    char parent[PATH_MAX];
    if (snprintf(parent, sizeof parent, "%.*s", slash ? (int)(slash - path) : 0, path) >= (int)sizeof parent)
        return -ENAMETOOLONG;
    return make ? beneath_make_folder(root, parent) : beneath_open(root, parent, O_PATH | O_DIRECTORY);
}

int beneath_sync_way(int root, const char *path)
{
    size_t length = strlen(path);
    for (size_t end = 0; end <= length; end++) {
        if (end > 0 && end < length && path[end] != '/')
            continue;
        char prefix[PATH_MAX];
        snprintf(prefix, sizeof prefix, "%.*s", (int)end, path);
        /* The path itself may be a file, or gone. A folder that may not be read cannot be synced. */
        int folder = beneath_open(root, prefix, O_RDONLY | O_DIRECTORY);
        if (folder < 0 && end < length && folder != -EACCES && folder != -ENOENT)
            return folder;
        int rv = folder < 0 || fsync(folder) == 0 || errno == EINVAL ? 0 : -errno;
        if (folder >= 0)
            close(folder);
        if (rv != 0)
            return rv;
    }
    return 0;
}

/* Sets the mode of what an O_PATH descriptor names, which fchmod cannot. */
static int set_mode(int handle, mode_t mode)
{
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", handle);
    return chmod(link, mode & 07777);
}

/* Adds permissions to a member that is no link. Returns a handle with which to take them back, or -1. */
static int permit(int folder, const char *name, mode_t permissions, mode_t *before)
{
    struct stat status;
    int handle = openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (handle < 0)
        return -1;
    if (fstat(handle, &status) != 0 || S_ISLNK(status.st_mode) ||
        set_mode(handle, status.st_mode | permissions) != 0) {
        close(handle);
        return -1;
    }
    *before = status.st_mode;
    return handle;
}

static void unpermit(int handle, mode_t before)
{
    if (handle < 0)
        return;
    set_mode(handle, before);
    close(handle);
}

int beneath_open_member(int folder, const char *name, int flags)
{
    flags |= O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
    int fd = openat(folder, name, flags);
    if (fd >= 0 || errno != EACCES)
        return fd >= 0 ? fd : -errno;
    mode_t before = 0;
    int handle = permit(folder, name, S_IRUSR, &before);
    fd = openat(folder, name, flags);
    int rv = fd >= 0 ? fd : -errno;
    unpermit(handle, before);
    return rv;
}

int beneath_stat_afresh(int fd, struct stat *status)
{
    statx(fd, "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_BASIC_STATS, &(struct statx){0});
    return fstat(fd, status) == 0 ? 0 : -errno;
}

struct walk {
    const struct walker *walker;
    void *context;
    char path[PATH_MAX];
};

/* What has vanished, or turned into something else, is no fault even in a thorough walk. */
static int judge(const struct walk *walk, int error)
{
    return walk->walker->thorough && error != ENOENT && error != ENOTDIR ? -error : 0;
}

static int walk_folder(struct walk *walk, int parent, const char *name, size_t length, int depth);

static int walk_into(struct walk *walk, const struct walk_entry *entry, size_t length)
{
    if (entry->depth >= BENEATH_MAX_DEPTH)
        return judge(walk, ENAMETOOLONG);
    mode_t before = 0;
    bool denied = (entry->status.st_mode & (S_IRUSR | S_IXUSR)) != (S_IRUSR | S_IXUSR);
    int handle = denied && walk->walker->thorough ? permit(entry->folder, entry->name, S_IRWXU, &before) : -1;
    walk->path[length] = '/';
    int rv = walk_folder(walk, entry->folder, entry->name, length + 1, entry->depth + 1);
    walk->path[length] = '\0';
    unpermit(handle, before);
    return rv == 0 && walk->walker->leave ? walk->walker->leave(walk->context, entry) : rv;
}

static int walk_member(struct walk *walk, int folder, const char *name, size_t length, int depth)
{
    struct walk_entry entry = {.folder = folder, .name = name, .path = walk->path, .depth = depth};
    size_t name_length = strlen(name);
    if (length + name_length + 1 >= sizeof walk->path)
        return judge(walk, ENAMETOOLONG);
    memcpy(walk->path + length, name, name_length + 1);
    if (fstatat(folder, name, &entry.status, AT_SYMLINK_NOFOLLOW) != 0)
        return judge(walk, errno);
    int rv = walk->walker->visit(walk->context, &entry);
    if (rv == WALK_ON && S_ISDIR(entry.status.st_mode))
        return walk_into(walk, &entry, length + name_length);
    return rv < 0 ? rv : 0;
}

static int walk_folder(struct walk *walk, int parent, const char *name, size_t length, int depth)
{
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return depth == 1 ? -errno : judge(walk, errno);
    DIR *folder = fdopendir(fd);
    if (!folder) {
        close(fd);
        return -ENOMEM;
    }
    int rv = 0;
    while (rv == 0) {
        errno = 0;
        const struct dirent *member = readdir(folder);
        if (!member) {
            rv = judge(walk, errno);
            break;
        }
        if (strcmp(member->d_name, ".") != 0 && strcmp(member->d_name, "..") != 0)
            rv = walk_member(walk, fd, member->d_name, length, depth);
    }
    closedir(folder);
    return rv;
}

int beneath_walk(int folder, const struct walker *walker, void *context)
{
    struct walk walk = {.walker = walker, .context = context};
    return walk_folder(&walk, folder, ".", 0, 1);
}

static int remove_visit(void *context, const struct walk_entry *entry)
{
    if (!S_ISDIR(entry->status.st_mode))
        return unlinkat(entry->folder, entry->name, 0) == 0 || errno == ENOENT ? WALK_ON : -errno;
    mode_t before;
    int handle = permit(entry->folder, entry->name, S_IRWXU, &before);
    if (handle >= 0)
        close(handle);
    return WALK_ON;
}

static int remove_leave(void *context, const struct walk_entry *entry)
{
    return unlinkat(entry->folder, entry->name, AT_REMOVEDIR) == 0 || errno == ENOENT ? 0 : -errno;
}

int beneath_remove(int folder, const char *name)
{
    static const struct walker remover = {.visit = remove_visit, .leave = remove_leave, .thorough = true};
    struct stat status;
    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return -errno;
    struct walk walk = {.walker = &remover};
    return walk_member(&walk, folder, name, 0, 1);
}

static int measure_visit(void *context, const struct walk_entry *entry)
{
    *(int64_t *)context += (int64_t)entry->status.st_blocks * 512;
    return WALK_ON;
}

int64_t beneath_measure(int folder)
{
    int64_t bytes = 0;
    beneath_walk(folder, &(struct walker){.visit = measure_visit}, &bytes);
    return bytes;
}
