#include "live_copy.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "confine.h"

#define KEEPER "/opt/kernelgate/runtime/kernelgate_kernel/keeper"

enum {
    SANDBOX, /* A pidfd of its process 1. */
    CONTROL,
    OUTPUT,
    ERRORS,
    GIVEN_COUNT
};

/* _Birth in ../live_copy/__init__.py. */
struct {
    int task;
    int old_root; /* The original's, from which its temporary files are copied. */
    char folder[PATH_MAX];
} live_copy_birth;

static bool receive(int reports, int *fds, size_t count)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(GIVEN_COUNT * sizeof(int))];
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = CMSG_LEN(count * sizeof(int))};
    const struct cmsghdr *header =
        recvmsg(reports, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) == 1 ? CMSG_FIRSTHDR(&message) : NULL;
    if (!header)
        return false;
    memcpy(fds, CMSG_DATA(header), header->cmsg_len - CMSG_LEN(0));
    return header->cmsg_len == CMSG_LEN(count * sizeof(int));
}

/* It uses no heap, which the point's vfork children share with it. */
static void must(int result, int reports, const char *what)
{
    if (result >= 0)
        return;
    char text[128];
    snprintf(text, sizeof text, "cannot %s: %s", what, strerrordesc_np(errno));
    send(reports, text, strlen(text), MSG_NOSIGNAL);
    _exit(1);
}

static void run_keeper(int reports)
{
    must(dup2(reports, STDIN_FILENO), reports, "start the keeper");
    close_range(STDOUT_FILENO, ~0U, 0);
    if (open("/dev/null", O_RDWR) == STDOUT_FILENO)
        dup2(STDOUT_FILENO, STDERR_FILENO);
    must(execve(KEEPER, (char *[]){"kernelgate-keeper", "keep", NULL}, (char *[]){NULL}), STDIN_FILENO,
         "start the keeper");
}

/*
 * Three go-betweens borrow our memory, so that the page tables are copied only once. The first joins the
 * sandbox, but only its children are in that PID namespace. The second exits, so that the sandbox's process 1
 * adopts the third, and nothing of the copy descends from the original. The third becomes the keeper.
 */
static bool fork_beneath_keeper(int sandbox, int reports)
{
    // NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
    pid_t first = vfork();
    if (first != 0) {
        if (first > 0)
            waitpid(first, NULL, 0);
        return false;
    }
    must(setns(sandbox, CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC), reports,
         "enter the copy's sandbox");
    must(confine_drop_capabilities(), reports, "drop capabilities");
    pid_t second = vfork();
    if (second != 0) {
        must(second, reports, "fork");
        waitpid(second, NULL, 0);
        _exit(0);
    }
    pid_t third = vfork();
    if (third != 0) {
        must(third, reports, "fork");
        _exit(0);
    }
    setsid();
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    send(reports, "keeper", strlen("keeper"), MSG_NOSIGNAL);
    pid_t kernel = _Fork();
    must(kernel, reports, "fork");
    if (kernel > 0)
        run_keeper(reports);
    return true;
    // NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
}

static ino_t pipe_inode(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode) ? status.st_ino : 0;
}

/* Before any fork handler can print. Users' code may have redirected descriptors 1 and 2, also to each other.
 */
static void take_outputs(const int outlets[2], const int *given)
{
    const ino_t old[] = {pipe_inode(outlets[0]), pipe_inode(outlets[1])};
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
        ino_t inode = pipe_inode(fd);
        if (inode != 0)
            dup2(given[inode == old[1] || (inode != old[0] && fd == STDERR_FILENO) ? ERRORS : OUTPUT], fd);
    }
    dup3(given[OUTPUT], outlets[0], O_CLOEXEC);
    dup3(given[ERRORS], outlets[1], O_CLOEXEC);
}

static void become_kernel(int reports, int socket, const int outlets[2], const int *given)
{
    char started[32];
    setsid();
    prctl(PR_SET_NAME, "live-copy"); /* Its original sees it, and `pkill python` there goes by this name. */
    take_outputs(outlets, given);
    must(dup3(given[CONTROL], socket, O_CLOEXEC), reports, "connect");
    send(reports, started, (size_t)snprintf(started, sizeof started, "started %d", getpid()), MSG_NOSIGNAL);
    close(reports);
}

bool live_copy_fork(int reports, int socket, const int outlets[2])
{
    int given[GIVEN_COUNT] = {-1, -1, -1, -1};
    live_copy_birth.task = -1;
    live_copy_birth.old_root = open("/", O_PATH | O_CLOEXEC);
    if (!getcwd(live_copy_birth.folder, sizeof live_copy_birth.folder))
        live_copy_birth.folder[0] = '\0';
    bool is_copy = live_copy_birth.old_root >= 0 && receive(reports, &live_copy_birth.task, 1) &&
                   receive(reports, given, GIVEN_COUNT) && fork_beneath_keeper(given[SANDBOX], reports);
    if (is_copy) {
        become_kernel(reports, socket, outlets, given);
    } else {
        close(live_copy_birth.task);
        close(live_copy_birth.old_root);
    }
    for (int i = 0; i < GIVEN_COUNT; i++)
        close(given[i]);
    return is_copy;
}
