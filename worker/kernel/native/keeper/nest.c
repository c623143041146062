/*
 * Builds a live copy's sandbox inside its original's. A process can join only user and PID namespaces that
 * lie beneath its own, so that is where they must be for a fork of the original's kernel to move in.
 *
 * Whatever joins the new user namespace has every capability there, and hostile code can keep them. So:
 * - That namespace owns no network. The copy has its original's.
 * - All mounts are made before it exists, which has Linux lock them, read-only flags included.
 * - This process stays in the host's PID namespace, out of sight. Its children are undumpable until one of
 *   them has shut itself in and become process 1. That one is open to such code, so it is given nothing to
 *   work with.
 */
#include "keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/nsfs.h>
#include <linux/openat2.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "worker/kernel/native/confine.h"

enum {
    ORIGINAL_FD = 3, /* A pidfd of the original's process 1. */
    FAMILY_FD,       /* The mount namespace of the family's first sandbox. */
    VIEW_FD,         /* The mount namespace of the copy's volume, if that has one. */
    FIRST_TREE_FD = 16,
    MAX_FILTER_BYTES = 32768,
    INIT_MEMORY_BYTES = 32 << 20,
    INIT_CPU_S = 5,
};

/* Three arguments each; see keeper.h. */
struct step {
    const char *verb, *source, *path;
};

static int must(long result, const char *what)
{
    if (result >= 0)
        return (int)result;
    const char *reason = errno == ENOSPC ? "Linux nests namespaces no deeper" : strerror(errno);
    dprintf(STDERR_FILENO, "cannot %s: %s\n", what, reason);
    _exit(1);
}

static bool is(const struct step *step, const char *verb)
{
    return strcmp(step->verb, verb) == 0;
}

/* Users' code may have put a link on the way, to have something else covered or carried. */
static int open_plainly(const char *path)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
    return (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);
}

static void take_tree(int source, int index)
{
    int tree = must(syscall(SYS_open_tree, source, "", TREE_CLONE | TREE_RECURSIVE | AT_EMPTY_PATH),
                    "take a folder");
    must(dup2(tree, FIRST_TREE_FD + index), "keep a folder");
    close(tree);
    close(source);
}

/* It takes namespaces that could never be left again, so a child does it, which shares our descriptors. */
static void take_host_folders(const struct step *steps, int count)
{
    pid_t child = must(syscall(SYS_clone, CLONE_FILES | SIGCHLD, 0, 0, 0, 0), "fork");
    if (child > 0) {
        int status = 1;
        if (waitpid(child, &status, 0) != child || status != 0)
            _exit(1);
        return;
    }
    bool has_view = fcntl(VIEW_FD, F_GETFD) >= 0;
    must(has_view ? view_enter(VIEW_FD) - 1 : unshare(CLONE_NEWUSER | CLONE_NEWNS), "see the copy's folders");
    for (int i = 0; i < count; i++) {
        if (!is(&steps[i], "read") && !is(&steps[i], "write"))
            continue;
        take_tree(must(open(steps[i].source, O_PATH), "open a folder"), i);
        uint64_t change[4] = {FLAGS_NO_SUID_NO_DEVICES | (is(&steps[i], "read") ? FLAG_READ_ONLY : 0)};
        must(syscall(SYS_mount_setattr, FIRST_TREE_FD + i, "", AT_EMPTY_PATH | TREE_RECURSIVE, change,
                     sizeof change),
             "protect a folder");
    }
    _exit(0);
}

static void make_mount_point(const char *path, int tree)
{
    char way[PATH_MAX];
    snprintf(way, sizeof way, "%s", path);
    for (char *slash = way; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(way, 0755);
    }
    struct stat status;
    must(fstat(tree, &status), "look at a folder");
    if (S_ISDIR(status.st_mode))
        mkdir(path, 0755);
    else
        mknod(path, S_IFREG | 0444, 0);
}

static void attach(const struct step *step, int tree)
{
    if (is(step, "memory")) {
        char options[64];
        snprintf(options, sizeof options, "mode=0755,size=%s", step->source);
        must(mount("tmpfs", step->path, "tmpfs", MS_NOSUID | MS_NODEV, options), "mount a temporary folder");
        return;
    }
    int target = open_plainly(step->path);
    if (target < 0 && errno == ENOENT) {
        make_mount_point(step->path, tree);
        target = open_plainly(step->path);
    }
    must(syscall(SYS_move_mount, tree, "", must(target, "find a mount point"), "", MOVE_BETWEEN_FDS),
         "mount a folder");
    close(target);
}

/*
 * In a copy of the mounts of the family's first sandbox, with the user namespace that no session's code can
 * join. Only there can the old folders be unmounted. A mount on top of one would go when that folder was
 * deleted.
 */
static void arrange_mounts(const struct step *steps, int count)
{
    must(setns(must(ioctl(FAMILY_FD, NS_GET_USERNS), "find the family's owner"), CLONE_NEWUSER),
         "join the family's owner");
    must(setns(ORIGINAL_FD, CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWUTS), "join the original");
    for (int i = 0; i < count; i++)
        if (is(&steps[i], "carry"))
            take_tree(must(open_plainly(steps[i].path), "find a mount of the original's"), i);
    must(setns(FAMILY_FD, CLONE_NEWNS), "join the family's mounts");
    must(unshare(CLONE_NEWNS), "copy the family's mounts");
    must(mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL), "detach the copy's mounts");
    for (int i = 0; i < count; i++)
        if (!is(&steps[i], "carry"))
            must(umount2(steps[i].path, MNT_DETACH | UMOUNT_NOFOLLOW), "unmount a folder");
    for (int i = 0; i < count; i++)
        attach(&steps[i], FIRST_TREE_FD + i);
    must(mount("devpts", "/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, "newinstance,ptmxmode=0666,mode=620"),
         "mount /dev/pts");
}

static void limit(int resource, rlim_t most)
{
    must(setrlimit(resource, &(struct rlimit){most, most}), "limit process 1");
}

/* Libraries notice a fork by the change of pid, so the copy's begin where its original's have got to. */
static void skip_used_pids(pid_t last)
{
    int fd = open("/proc/sys/kernel/ns_last_pid", O_WRONLY | O_CLOEXEC);
    if (fd >= 0)
        dprintf(fd, "%d", last);
}

static void become_init(int channel, pid_t last_pid, const char *keeper, const char *filter_path)
{
    static char filter[MAX_FILTER_BYTES];
    must(send(channel, "", 1, MSG_NOSIGNAL), "report");
    must(mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL), "mount /proc");
    skip_used_pids(last_pid);
    int size = must(read(must(open(filter_path, O_RDONLY), "open the filter"), filter, sizeof filter),
                    "read the filter");
    must(setsid(), "start a session");
    must(confine_drop_capabilities(), "drop capabilities");
    must(confine_filter(filter, size, 0), "load the filter");
    limit(RLIMIT_AS, INIT_MEMORY_BYTES);
    limit(RLIMIT_CPU, INIT_CPU_S);
    limit(RLIMIT_FSIZE, 0);
    limit(RLIMIT_NPROC, 0);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        must(dup2(channel, fd), "leave the worker's socket");
    must(close_range(STDERR_FILENO + 1, ~0U, 0), "close descriptors");
    execve(keeper, (char *[]){"kernelgate-keeper", "hold", NULL}, (char *[]){NULL});
    _exit(1);
}

/* Only a process inside the original's PID namespace can make one beneath it. Process 1 is still our child.
 */
static pid_t start_init(int channel, int our_end, char *const *paths)
{
    pid_t go_between = must(fork(), "fork");
    if (go_between == 0) {
        pid_t last_pid = getpid();
        close(our_end);
        if (must(syscall(SYS_clone, CLONE_PARENT | CLONE_NEWPID | SIGCHLD, 0, 0, 0, 0), "start process 1") ==
            0)
            become_init(channel, last_pid, paths[0], paths[1]);
        _exit(0);
    }
    close(channel);
    return go_between;
}

/* The sender of the next packet, or 0 if there is none or the worker has hung up. */
static pid_t await_packet(int channel)
{
    struct pollfd watched[] = {{channel, POLLIN}, {WORKER_FD, POLLRDHUP}};
    while (poll(watched, 2, -1) < 0)
        continue;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct ucred))];
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    if (recvmsg(channel, &message, MSG_DONTWAIT) <= 0 || !CMSG_FIRSTHDR(&message))
        return 0;
    struct ucred sender;
    memcpy(&sender, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof sender);
    return sender.pid;
}

static void hold_until_unwanted(int channel, pid_t go_between)
{
    pid_t init = await_packet(channel);
    if (init == 0)
        _exit(1); /* One that comes late finds nobody to report to, and exits. */
    struct pollfd watched[] = {{(int)syscall(SYS_pidfd_open, init, 0), POLLIN}, {WORKER_FD, POLLRDHUP}};
    if (watched[0].fd >= 0 && await_packet(channel) != 0) {
        dprintf(WORKER_FD, "ready %d", init);
        kill(go_between, SIGKILL); /* The original's code could have stopped it. */
        waitpid(go_between, NULL, 0);
        while (poll(watched, 2, -1) < 0)
            continue;
    }
    kill(init, SIGKILL);
    waitpid(init, NULL, __WALL);
}

int nest_build(char *const *arguments, int count)
{
    int step_count = (count - 2) / 3, ends[2], on = 1;
    struct step *steps = calloc((size_t)step_count + 1, sizeof *steps);
    must(steps ? 0 : -1, "allocate");
    for (int i = 0; i < step_count; i++)
        steps[i] = (struct step){arguments[2 + 3 * i], arguments[3 + 3 * i], arguments[4 + 3 * i]};
    take_host_folders(steps, step_count);
    int process = must(open("/proc/self", O_PATH), "open /proc");
    arrange_mounts(steps, step_count);
    free(steps);

    must(setns(ORIGINAL_FD, CLONE_NEWUSER), "join the original's user namespace");
    must(namespaces_unshare(process, CLONE_NEWNS | CLONE_NEWIPC) - 1, "make the copy's namespaces");
    must(prctl(PR_SET_DUMPABLE, 0), "hide this process");
    must(close_range(STDERR_FILENO + 1, ~0U, 0), "close descriptors");
    must(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), "make a socket");
    must(setsockopt(ends[0], SOL_SOCKET, SO_PASSCRED, &on, sizeof on), "ask for credentials");
    hold_until_unwanted(ends[0], start_init(ends[1], ends[0], arguments));
    return 0;
}
