/*
 * A fork whose parent runs another program at once would copy the page tables only to throw them away, which
 * costs a session more than its sandbox does. Here the child is given the memory itself.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>
#if __has_include(<sys/rseq.h>)
#include <sys/rseq.h>
#endif

enum {
    HANDED_OVER = 1,
    UNSUPPORTED = 0,
    STACK_BYTES = 16384,
    RSEQ_BYTES = 32
};

static struct {
    ucontext_t position;
    volatile pid_t in_use; /* Linux clears it when the parent has let go of the memory. */
    pid_t *thread_id;      /* The C library's. */
    void *robust_list;
    size_t robust_list_size;
} own;

/* What Linux and the C library would have done for a child of fork(). */
static void adopt_thread(void)
{
    *own.thread_id = (pid_t)syscall(SYS_set_tid_address, own.thread_id);
    syscall(SYS_set_robust_list, own.robust_list, own.robust_list_size);
#ifdef RSEQ_SIG
    struct rseq *area = (struct rseq *)((char *)__builtin_thread_pointer() + __rseq_offset);
    if (__rseq_size > 0 &&
        syscall(SYS_rseq, area, __rseq_size > RSEQ_BYTES ? __rseq_size : RSEQ_BYTES, 0, RSEQ_SIG) != 0)
        area->cpu_id = RSEQ_CPU_ID_REGISTRATION_FAILED;
#endif
}

static int await_memory(void *unused)
{
    while (own.in_use)
        syscall(SYS_futex, &own.in_use, FUTEX_WAIT, 1, NULL);
    adopt_thread();
    return setcontext(&own.position);
}

/*
 * Runs a program in this process, with `input` as its standard input and no other descriptor but /dev/null,
 * and returns HANDED_OVER in a child. With UNSUPPORTED, no child was made. After -1 the process can only
 * report and exit. The caller must have no other thread, and /dev/null as its own standard input.
 */
int handover_exec(char *const *arguments, const char *path, int input)
{
    static alignas(16) char stack[STACK_BYTES];
    if (prctl(PR_GET_TID_ADDRESS, &own.thread_id) != 0 || !own.thread_id || *own.thread_id != gettid() ||
        syscall(SYS_get_robust_list, 0, &own.robust_list, &own.robust_list_size) != 0 ||
        close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC) != 0)
        return UNSUPPORTED;
    own.in_use = 1;
    getcontext(&own.position);
    if (!own.in_use)
        return HANDED_OVER;

    syscall(SYS_set_tid_address, &own.in_use);
    pid_t child = clone(await_memory, stack + sizeof(stack), CLONE_VM | SIGCHLD, NULL);
    if (child < 0)
        return -1;
    if (dup2(STDIN_FILENO, STDOUT_FILENO) >= 0 && dup2(STDIN_FILENO, STDERR_FILENO) >= 0 &&
        dup2(input, STDIN_FILENO) >= 0)
        execve(path, arguments, (char *[]){NULL});
    int error = errno;
    kill(child, SIGKILL);
    errno = error;
    return -1;
}
