/*
 * Keeps files in a sandbox read-only. When a program outside replaces one, as git does with its config, Linux
 * takes away the mount that covered it. So this process waits beside the sandbox, and covers the new file.
 */
#include "keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <linux/nsfs.h>
#include <linux/openat2.h>
#include <poll.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    RECHECK_MS = 1000 /* For when Linux has no inotify watch to spare. */
};

static bool cover(const char *path, bool writable)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
    int file = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);
    if (file < 0)
        return true; /* It has been removed, and may come back. */
    struct statx status;
    bool covered =
        statx(file, "", AT_EMPTY_PATH, 0, &status) == 0 && status.stx_attributes & STATX_ATTR_MOUNT_ROOT;
    if (!covered) {
        int tree = (int)syscall(SYS_open_tree, file, "", TREE_CLONE | TREE_RECURSIVE | AT_EMPTY_PATH);
        uint64_t change[4] = {writable ? 0 : FLAG_READ_ONLY};
        covered = tree >= 0 &&
                  syscall(SYS_mount_setattr, tree, "", AT_EMPTY_PATH | TREE_RECURSIVE, change,
                          sizeof change) == 0 &&
                  syscall(SYS_move_mount, tree, "", file, "", MOVE_BETWEEN_FDS) == 0;
        covered |= errno == ENOENT; /* It was replaced once more, which wakes us again. */
        if (tree >= 0)
            close(tree);
    }
    close(file);
    return covered;
}

/* No mount can keep a name free, so what takes it is removed. The worker is told once. */
static void clear_names(char *const *steps)
{
    static bool has_told;
    for (char *const *step = steps; step[0] && step[1]; step += 2) {
        if (strcmp(step[0], "clear") == 0 && unlink(step[1]) == 0 && !has_told)
            has_told = dprintf(STDERR_FILENO, "removed %s", step[1]) > 0;
    }
}

static bool enter_mounts(const char *pid)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%s/ns/mnt", pid);
    int mounts = open(path, O_RDONLY), owner = mounts < 0 ? -1 : ioctl(mounts, NS_GET_USERNS);
    return owner >= 0 && setns(owner, CLONE_NEWUSER) == 0 && setns(mounts, CLONE_NEWNS) == 0 &&
           prctl(PR_SET_DUMPABLE, 0) == 0;
}

int guard_keep(pid_t init, char *const *steps)
{
    char pid[16];
    snprintf(pid, sizeof pid, "%d", init);
    struct pollfd watched[] = {{inotify_init1(IN_NONBLOCK), POLLIN},
                               {WORKER_FD, POLLRDHUP},
                               {(int)syscall(SYS_pidfd_open, init, 0), POLLIN}};
    if (watched[2].fd < 0 || !enter_mounts(pid)) {
        if (watched[2].fd >= 0 && poll(&watched[2], 1, RECHECK_MS) == 0)
            perror("cannot enter the sandbox");
        return 1;
    }
    while (!watched[1].revents && !watched[2].revents) {
        char events[4096];
        while (read(watched[0].fd, events, sizeof events) > 0)
            continue;
        bool is_watching = true;
        for (char *const *step = steps; step[0] && step[1]; step += 2) {
            char parent[PATH_MAX];
            snprintf(parent, sizeof parent, "%s", step[1]);
            is_watching &= inotify_add_watch(watched[0].fd, dirname(parent), IN_CREATE | IN_MOVED_TO) >= 0;
            if (strcmp(step[0], "clear") != 0 && !cover(step[1], strcmp(step[0], "write") == 0)) {
                perror(step[1]);
                return 1;
            }
        }
        clear_names(steps);
        poll(watched, 3, is_watching ? -1 : RECHECK_MS);
    }
    clear_names(steps);
    return 0;
}
