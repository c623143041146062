/* A layered volume's view: a user and a mount namespace, in which overlays cover its folders. */
#include "keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <unistd.h>

static bool write_line(int process, const char *name, const char *text)
{
    int fd = openat(process, name, O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool written = write(fd, text, strlen(text)) > 0;
    close(fd);
    return written;
}

bool namespaces_unshare(int process, int kinds)
{
    char user[32], group[32];
    snprintf(user, sizeof user, "%u %u 1", getuid(), getuid());
    snprintf(group, sizeof group, "%u %u 1", getgid(), getgid());
    return unshare(CLONE_NEWUSER | kinds) == 0 && write_line(process, "setgroups", "deny") &&
           write_line(process, "uid_map", user) && write_line(process, "gid_map", group);
}

/* By descriptors, since a comma or a colon in a path would mean something in the options. */
static bool mount_overlay(char *const *paths)
{
    int fds[3];
    for (int i = 0; i < 3; i++)
        if ((fds[i] = open(paths[i], O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0)
            return false;
    char options[128];
    snprintf(options, sizeof options,
             "userxattr,lowerdir=/proc/self/fd/%d,upperdir=/proc/self/fd/%d,workdir=/proc/self/fd/%d", fds[0],
             fds[1], fds[2]);
    return mount("overlay", paths[1], "overlay", MS_NOSUID | MS_NODEV, options) == 0;
}

int view_make(char *const *paths, int count)
{
    bool made = namespaces_unshare(open("/proc/self", O_PATH | O_CLOEXEC), CLONE_NEWNS);
    for (int i = 0; made && i + 3 <= count; i += 3)
        made = mount_overlay(paths + i);
    unsigned char error = made ? 0 : (unsigned char)errno;
    return write(WORKER_FD, &error, 1) == 1 && read(WORKER_FD, &error, 1) == 0 ? 0 : 1;
}

bool view_enter(int view)
{
    int owner = ioctl(view, NS_GET_USERNS);
    bool entered = owner >= 0 && setns(owner, CLONE_NEWUSER) == 0 && setns(view, CLONE_NEWNS) == 0;
    int error = errno;
    if (owner >= 0)
        close(owner);
    close(view);
    errno = error;
    return entered;
}
