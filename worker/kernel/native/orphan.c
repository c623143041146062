/*
 * An orphan's parent must be a go-between that exits. A forked go-between would copy the page tables a second
 * time, which doubles the cost, so this one shares our memory. But it must not run the libraries' fork
 * handlers: the threads that they restart would die with it. So it does only the middle of a fork() call:
 *
 *     this process   calls fork(), runs the prepare handlers, of which ours is the last, and steps aside;
 *     the go-between goes on from there, makes the child, and exits in the first parent handler, also ours;
 *     this process   goes on from there, runs the other parent handlers, and returns from fork().
 */
#include "orphan.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdbool.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

enum {
    STACK_BYTES = 16384
};

struct fork_call {
    void (*hold)(void *);
    void *argument;
    sigset_t callers_mask;
    ucontext_t position; /* How far fork() has got. */
    volatile bool in_go_between;
};

/* NULL in any fork but orphan_fork's. */
static _Thread_local struct fork_call *call;

static int run_go_between(void *unused)
{
    call->in_go_between = true;
    return setcontext(&call->position);
}

/* Runs on a stack of its own, since the go-between uses the thread's. */
static void wait_aside(void)
{
    static alignas(16) char stack[STACK_BYTES];
    /* The flags name no signal for its exit. That also hides it from any wait() without __WCLONE. */
    pid_t go_between = clone(run_go_between, stack + sizeof(stack), CLONE_VM | CLONE_VFORK, NULL);
    if (go_between > 0)
        waitpid(go_between, NULL, __WCLONE);
    if (call->in_go_between) /* It was killed halfway, and may hold malloc's locks. */
        raise(SIGKILL);
    setcontext(&call->position);
}

static void before_fork(void)
{
    static alignas(16) char stack[STACK_BYTES];
    if (!call)
        return;
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &call->callers_mask);
    static ucontext_t aside;
    getcontext(&aside);
    aside.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof(stack)};
    makecontext(&aside, wait_aside, 0);
    swapcontext(&call->position, &aside);
}

static void end_call(void)
{
    pthread_sigmask(SIG_SETMASK, &call->callers_mask, NULL);
    call = NULL;
}

static void in_parent(void)
{
    if (!call)
        return;
    getcontext(&call->position); /* Returns in the go-between, and then in this process. */
    if (call->in_go_between) {
        call->in_go_between = false;
        _exit(0);
    }
    end_call();
}

static void in_child(void)
{
    if (!call)
        return;
    call->hold(call->argument);
    end_call();
}

int orphan_install(void)
{
    return pthread_atfork(before_fork, in_parent, in_child);
}

pid_t orphan_fork(void (*hold)(void *), void *argument)
{
    struct fork_call this_call = {.hold = hold, .argument = argument};
    call = &this_call;
    pid_t child = fork();
    call = NULL;
    return child;
}
