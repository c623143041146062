/*
 * Starts things in an enclosure: the sandbox that holds an untrusted Python's template
 * (worker/launcher/enclosure.c). PID is its process 1, and FILTER a seccomp program. Descriptors 0 to 2 are a
 * packet socket to the worker.
 *
 *   enclosure enter PID FILTER FOLDER VARIABLE=VALUE... PROGRAM...   runs the template there
 *   enclosure nest PID FILTER BWRAP...                               builds a sandbox for its forks
 *
 * A process can enter only user and PID namespaces that lie beneath its own. But the template can reach into
 * every process beneath its own, and bubblewrap's have the host's files. So bubblewrap runs beneath the
 * enclosure's user namespace alone, out of sight. When it is done, the sandbox gets a new PID namespace and
 * process 1 in their place.
 *
 * This program is undumpable, and was started outside, so the template cannot reach into its processes
 * either.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "confine.h"

enum {
    OTHER_NAMESPACES = CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS,
    MAX_FILTER_BYTES = 32768
};

static struct {
    char bytes[MAX_FILTER_BYTES];
    int size;
} filter;

static int must(long result, const char *step)
{
    if (result >= 0)
        return (int)result;
    dprintf(STDERR_FILENO, "cannot %s: %s\n", step, strerror(errno));
    _exit(1);
}

static void join(int fd, int kinds, const char *step)
{
    must(setns(fd, kinds), step);
    /* Linux resets this with each change of user namespace. */
    must(prctl(PR_SET_DUMPABLE, 0), "hide this process");
}

static void shut_in(void)
{
    must(close_range(STDERR_FILENO + 1, ~0U, 0), "close descriptors");
    must(setsid(), "start a session");
    must(confine_drop_capabilities(), "drop capabilities");
    must(confine_filter(filter.bytes, filter.size, 0), "load the filter");
}

/*
 * Returns in the child only. The parent ends after it, and takes SIGTERM as an order to kill it. If the
 * parent were killed itself, the child would go to whoever adopts orphans, and its PID namespace could not
 * end until they collected it.
 */
static void go_on_in_child(void)
{
    sigset_t awaited, before;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGTERM);
    sigaddset(&awaited, SIGCHLD);
    sigprocmask(SIG_BLOCK, &awaited, &before);
    pid_t child = must(fork(), "fork");
    if (child == 0) {
        sigprocmask(SIG_SETMASK, &before, NULL);
        return;
    }
    close_range(0, ~0U, 0);
    for (pid_t ended; (ended = waitpid(-1, NULL, WNOHANG)) >= 0;) {
        if (ended == child)
            child = 0;
        if (ended == 0 && sigwaitinfo(&awaited, NULL) == SIGTERM && child != 0)
            kill(child, SIGKILL);
    }
    _exit(0);
}

static void enter(int enclosure, char **arguments)
{
    join(enclosure, CLONE_NEWUSER | CLONE_NEWPID | OTHER_NAMESPACES, "enter the environment's sandbox");
    must(chdir(*arguments++), "enter the runtime's folder");
    go_on_in_child();
    shut_in();
    must(prctl(PR_SET_PDEATHSIG, SIGKILL), "follow the parent");
    /* Only now, since an image's LD_PRELOAD must not reach a program on the host. */
    for (; *arguments && **arguments != '/'; arguments++)
        putenv(*arguments);
    must(*arguments ? execv(arguments[0], arguments) : -1, "run Python");
}

/* Returns the pid of the sandbox's first process 1. That may be an image's code, so it has the filter too. */
static pid_t run_bubblewrap(int enclosure, int filter_fd, char **command, int count)
{
    int ends[2], on = 1;
    must(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends), "make a socket");
    must(setsockopt(ends[0], SOL_SOCKET, SO_PASSCRED, &on, sizeof on), "ask for credentials");
    if (must(fork(), "fork") == 0) {
        join(enclosure, CLONE_NEWUSER, "enter the environment's user namespace");
        char number[16], **whole = calloc((size_t)count + 3, sizeof *whole);
        must(whole ? dup2(ends[1], STDIN_FILENO) : -1, "start bubblewrap");
        snprintf(number, sizeof number, "%d", must(dup(filter_fd), "pass the filter"));
        memcpy(whole, (char *[]){command[0], "--seccomp", number}, 3 * sizeof *whole);
        memcpy(whole + 3, command + 1, ((size_t)count - 1) * sizeof *whole);
        execv(whole[0], whole);
        free(whole);
        must(-1, "run bubblewrap");
    }
    close(ends[1]);
    union {
        struct cmsghdr header;
        char room[CMSG_SPACE(sizeof(struct ucred))];
    } control;
    char word[8];
    struct msghdr message = {.msg_iov = &(struct iovec){word, sizeof word},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    if (recvmsg(ends[0], &message, MSG_CMSG_CLOEXEC) <= 0 || control.header.cmsg_type != SCM_CREDENTIALS)
        _exit(1); /* bubblewrap has said why. */
    struct ucred sender;
    memcpy(&sender, CMSG_DATA(&control.header), sizeof sender);
    return sender.pid;
}

static int open_namespace(pid_t pid, const char *kind)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/ns/%s", pid, kind);
    return must(open(path, O_RDONLY | O_CLOEXEC), "open a namespace");
}

/* bubblewrap's command ends with the keeper and its arguments. */
static char **find_keeper(char **command, int count)
{
    while (--count > 0 && command[count][0] != '/')
        continue;
    return command + count;
}

static void nest(int enclosure, int filter_fd, char **command, int count)
{
    pid_t first = run_bubblewrap(enclosure, filter_fd, command, count);
    int first_fd = must(syscall(SYS_pidfd_open, first, 0), "find the sandbox");
    int inner = open_namespace(first, "user");
    int outer = must(ioctl(open_namespace(first, "mnt"), NS_GET_USERNS), "find the sandbox's owner");
    join(enclosure, CLONE_NEWUSER | CLONE_NEWPID, "enter the environment's PID namespace");
    join(outer, CLONE_NEWUSER, "enter the sandbox's outer user namespace");
    join(first_fd, OTHER_NAMESPACES, "enter the sandbox");
    must(syscall(SYS_pidfd_send_signal, first_fd, SIGKILL, NULL, 0), "end bubblewrap");

    go_on_in_child();
    must(unshare(CLONE_NEWPID), "make a PID namespace");
    go_on_in_child();
    must(mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL), "mount /proc");
    join(inner, CLONE_NEWUSER, "enter the sandbox's inner user namespace");
    shut_in();
    char **keeper = find_keeper(command, count);
    must(execv(keeper[0], keeper), "run the keeper");
}

int main(int count, char **arguments)
{
    if (count < 5 || (strcmp(arguments[1], "enter") != 0 && strcmp(arguments[1], "nest") != 0)) {
        fputs("enclosure: only a kernelgate worker runs this program\n", stderr);
        return 2;
    }
    int enclosure = must(syscall(SYS_pidfd_open, (pid_t)strtol(arguments[2], NULL, 10), 0),
                         "find the environment's sandbox");
    int filter_fd = must(open(arguments[3], O_RDONLY | O_CLOEXEC), "open the filter");
    filter.size = must(pread(filter_fd, filter.bytes, sizeof filter.bytes, 0), "read the filter");
    if (strcmp(arguments[1], "enter") == 0)
        enter(enclosure, arguments + 4);
    else
        nest(enclosure, filter_fd, arguments + 4, count - 4);
    return 1;
}
