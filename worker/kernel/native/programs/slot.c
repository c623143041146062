/* The template's loop, and the keeper that it starts for each run. program_task.h has the messages. */
#include "programs.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "worker/kernel/native/keeper/keeper.h"

enum {
    KEEPER_STACK_BYTES = 256 * 1024
};

/* The template and its keeper share this, and never run at once. */
static struct {
    const struct plan *plan;
    int worker, child_exits;
    int fds[RUN_DESCRIPTORS], fd_count;
    jmp_buf template_stack;
    bool has_files; /* Set only in a program's own copy. */
    volatile bool kept_to_the_end, is_network_new;
} slot;

__attribute__((format(printf, 1, 2))) static void report(const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    send(slot.worker, text, strlen(text), MSG_NOSIGNAL);
}

int must(int result, const char *step)
{
    if (result >= 0)
        return result;
    report("failed %s: %s", step, strerror(errno));
    _exit(1);
}

/* Returns how many descriptors came with the next packet, or -1 if there will be no packet. */
static int receive(int socket, int *fds, int max_count)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(RUN_DESCRIPTORS * sizeof(int))];
    char byte;
    struct iovec part = {&byte, 1};
    struct msghdr message = {.msg_iov = &part,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = CMSG_LEN(max_count * sizeof(int))};
    if (recvmsg(socket, &message, 0) <= 0 || (message.msg_flags & MSG_CTRUNC))
        return -1;
    const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (!header)
        return 0;
    memcpy(fds, CMSG_DATA(header), header->cmsg_len - CMSG_LEN(0));
    return (int)((header->cmsg_len - CMSG_LEN(0)) / sizeof(int));
}

static int send_descriptor(int socket, int fd)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)] = {0};
    struct iovec part = {".", 1};
    struct msghdr message = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
    struct cmsghdr *header = (struct cmsghdr *)control;
    *header =
        (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(header), &fd, sizeof fd);
    return (int)sendmsg(socket, &message, MSG_NOSIGNAL);
}

static _Noreturn void become_program(const struct task_header *task, int keeper)
{
    const struct plan *plan = slot.plan;
    must(setsid(), "start a session");
    must(setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + plan->nice), "lower the priority");
    prctl(PR_SET_DUMPABLE, 1);
    int listener = sandbox_enter(plan);
    if (listener >= 0)
        must(send_descriptor(keeper, listener), "reach the keeper");
    uint32_t failed;
    if (!files_write(slot.fds[RUN_TASK], &failed)) {
        report("refused %d %u", errno, failed);
        _exit(1);
    }
    for (int fd = RUN_INPUT; fd <= RUN_ERRORS; fd++)
        must(dup2(slot.fds[fd], fd), "pass on a descriptor");
    must((int)syscall(SYS_close_range, RUN_ERRORS + 1, ~0U, 0), "close descriptors");
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    slot.has_files = task->file_count > 1;
    if (!task->is_command)
        longjmp(slot.template_stack, 1);
    /* Python ignores these two, and a program would inherit that. */
    signal(SIGPIPE, SIG_DFL);
    signal(SIGXFSZ, SIG_DFL);
    execlp("bash", "bash", plan->shell_script, NULL);
    perror("bash");
    _exit(127);
}

/* Gives its pid, and in `listener` the descriptor on which its held calls arrive. */
static pid_t start_program(const struct task_header *task, int *listener)
{
    int ends[2] = {-1, -1};
    if (slot.plan->rules)
        must(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), "open a socket");
    pid_t program = must(fork(), "fork");
    if (program == 0)
        become_program(task, ends[1]);
    if (slot.plan->rules) {
        close(ends[1]);
        receive(ends[0], listener, 1);
    }
    return program;
}

/* Returns its wait status; if the worker speaks or goes first, that of a killed process. */
static int await_program(pid_t program, int listener)
{
    char *const writable[] = {(char *)slot.plan->home, (char *)slot.plan->tmp, NULL};
    struct pollfd watched[] = {{slot.worker, POLLIN}, {slot.child_exits, POLLIN}, {listener, POLLIN}};
    while (poll(watched, 3, -1) > 0 || errno == EINTR) {
        struct signalfd_siginfo information;
        if (watched[1].revents != 0 && read(slot.child_exits, &information, sizeof information) < 0)
            break;
        int status;
        for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG | __WALL)) > 0;)
            if (ended == program)
                return status;
        if (watched[0].revents != 0)
            break;
        if (watched[2].revents & POLLIN)
            supervise_call(listener, writable);
        else if (watched[2].revents != 0)
            watched[2].fd = -1;
    }
    return SIGKILL;
}

static void fetch(void)
{
    pid_t fetcher = must(fork(), "fork");
    if (fetcher == 0) {
        /* A link to one of these would otherwise lead to it. */
        for (int fd = RUN_INPUT; fd <= RUN_ERRORS; fd++)
            close(slot.fds[fd]);
        sandbox_enter(slot.plan);
        must(files_fetch(slot.fds[RUN_TASK], slot.fds[RUN_FETCHED]) ? 0 : -1, "fetch files");
        _exit(0);
    }
    int status = 0;
    waitpid(fetcher, &status, 0);
    if (WIFSIGNALED(status))
        report("failed fetch files: signal %d", WTERMSIG(status));
}

static int keep(void *unused)
{
    const struct plan *plan = slot.plan;
    struct task_header task;
    must((int)pread(slot.fds[RUN_TASK], &task, sizeof task, 0), "read the task");
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    sandbox_build(plan, &task);
    int listener = -1;
    pid_t program = start_program(&task, &listener);
    int status = await_program(program, listener);
    if (plan->has_namespaces)
        kill(-1, SIGKILL); /* All of this PID namespace at once. */
    int left = descendants_end();
    struct rusage used;
    getrusage(RUSAGE_CHILDREN, &used);
    if (slot.fd_count > RUN_FETCHED)
        fetch();
    slot.kept_to_the_end = true;
    report("ended %d %lld %ld %d %lld %lld", status,
           (used.ru_utime.tv_sec + used.ru_stime.tv_sec) * 1000000LL + used.ru_utime.tv_usec +
               used.ru_stime.tv_usec,
           used.ru_maxrss, left, plan->has_namespaces ? (long long)sandbox_used_bytes(plan->tmp) : 0,
           plan->has_namespaces ? (long long)sandbox_used_bytes("/dev/shm") : 0);
    slot.is_network_new = plan->has_namespaces && network_is_as_new();
    return 0;
}

static void run_one(char *stack)
{
    if (slot.plan->has_namespaces && !slot.is_network_new)
        network_renew();
    slot.is_network_new = false;
    slot.kept_to_the_end = false;
    int flags = CLONE_VM | CLONE_VFORK | SIGCHLD | sandbox_clone_flags(slot.plan);
    must(clone(keep, stack + KEEPER_STACK_BYTES, flags, NULL), "start the keeper");
    /* A keeper that was cut short may have left our memory in any state. */
    if (!slot.kept_to_the_end) {
        descendants_end();
        _exit(1);
    }
    must(madvise(stack, KEEPER_STACK_BYTES, MADV_DONTNEED), "wipe the keeper's stack");
    for (int i = 0; i < slot.fd_count; i++)
        close(slot.fds[i]);
    /* The last keeper may still be taking its sandbox down, which need not hold up the next run. */
    while (waitpid(-1, NULL, WNOHANG) > 0)
        continue;
}

bool slot_serve(const struct plan *plan, int worker)
{
    slot.plan = plan;
    slot.worker = worker;
    if (setjmp(slot.template_stack) != 0)
        return slot.has_files;
    sigset_t signals;
    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    slot.child_exits = must(signalfd(-1, &signals, 0), "watch for exits");
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    /* Programs have our uid; this keeps them out of our memory and descriptors. */
    prctl(PR_SET_DUMPABLE, 0);
    char *stack = mmap(NULL, KEEPER_STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    must(stack == MAP_FAILED ? -1 : 0, "make the keeper's stack");
    report("ready");
    while ((slot.fd_count = receive(worker, slot.fds, RUN_DESCRIPTORS)) >= 0)
        if (slot.fd_count > RUN_TASK)
            run_one(stack);
    descendants_end();
    _exit(0);
}
