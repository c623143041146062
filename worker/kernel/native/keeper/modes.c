/*
 * Landlock does not govern chmod, so a session could lock its user out of any file, or open one to all. The
 * keeper makes the change itself, on a handle whose place it has checked: a path in the caller's memory could
 * be swapped after a mere ruling.
 */
#include "keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/seccomp.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef SYS_chmod /* Newer architectures have only fchmodat. */
#define SYS_chmod (-1)
#endif

#define OWN_PROC "/proc/self/"

bool modes_is_call(int number)
{
    return number == SYS_chmod || number == SYS_fchmod || number == SYS_fchmodat;
}

static int open_of_caller(pid_t caller, const char *name, int flags)
{
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "/proc/%d/%s", caller, name);
    int fd = open(path, flags | O_CLOEXEC);
    return fd >= 0 ? fd : -errno;
}

/* `fd` may be AT_FDCWD. Like those below, it gives a descriptor or a negated errno. */
static int open_descriptor(pid_t caller, int fd)
{
    char name[32];
    snprintf(name, sizeof name, "fd/%d", fd);
    int handle = open_of_caller(caller, fd == AT_FDCWD ? "cwd" : name, O_PATH);
    return handle == -ENOENT ? -EBADF : handle;
}

static int read_path(pid_t caller, uint64_t address, char path[PATH_MAX])
{
    int memory = open_of_caller(caller, "mem", O_RDONLY);
    if (memory < 0)
        return -EPERM;
    ssize_t size = pread(memory, path, PATH_MAX, (off_t)address);
    close(memory);
    return size <= 0 ? -EFAULT : !memchr(path, '\0', size) ? -ENAMETOOLONG : 0;
}

static int open_path(pid_t caller, int folder_fd, uint64_t address)
{
    char path[PATH_MAX];
    int rv = read_path(caller, address, path);
    if (rv != 0)
        return rv;
    /* This is how glibc changes a mode without following a link. */
    if (strncmp(path, OWN_PROC, strlen(OWN_PROC)) == 0)
        return open_of_caller(caller, path + strlen(OWN_PROC), O_PATH);
    int folder = open_descriptor(caller, path[0] == '/' ? AT_FDCWD : folder_fd);
    if (folder < 0)
        return folder;
    int handle = openat(folder, path, O_PATH | O_CLOEXEC);
    rv = handle >= 0 ? handle : -errno;
    close(folder);
    return rv;
}

static int open_target(const struct seccomp_notif *call)
{
    pid_t caller = (pid_t)call->pid;
    const __u64 *arguments = call->data.args;
    if (call->data.nr == SYS_fchmod)
        return (int)arguments[0] < 0 ? -EBADF : open_descriptor(caller, (int)arguments[0]);
    if (call->data.nr == SYS_fchmodat)
        return open_path(caller, (int)arguments[0], arguments[1]);
    return open_path(caller, AT_FDCWD, arguments[0]);
}

static bool lies_in(const char *link, char *const *folders)
{
    char path[PATH_MAX] = "";
    if (readlink(link, path, sizeof path - 1) < 0)
        return false;
    for (; *folders; folders++) {
        size_t size = strlen(*folders);
        if (strncmp(path, *folders, size) == 0 && (path[size] == '/' || path[size] == '\0'))
            return true;
    }
    return false;
}

int modes_change(int listener, const struct seccomp_notif *call, char *const *writable)
{
    int handle = open_target(call);
    if (handle < 0)
        return -handle;
    char link[32];
    snprintf(link, sizeof link, OWN_PROC "fd/%d", handle);
    mode_t mode = (mode_t)call->data.args[call->data.nr == SYS_fchmodat ? 2 : 1];
    int error = EPERM;
    /* While the call still waits, its pid cannot have passed to another process. */
    if (lies_in(link, writable) && ioctl(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &call->id) == 0)
        error = chmod(link, mode) == 0 ? 0 : errno;
    close(handle);
    return error;
}
