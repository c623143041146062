/* The sealed copy of a standby. It works for the worker, so the session's limits leave it out. */
#include "worker/launcher/enforce.h"

#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    NAMING_MS = 1000,
    DYING_MS = 5000,
    MEMORY_FACTOR = 2, /* The variables, and as much again for their pickles. */
};

static uint64_t now_ms(const struct process *kernel)
{
    return uv_now(kernel->sandbox->launcher->loop);
}

void process_expect_copy(struct process *kernel)
{
    kernel->copy.awaited_until_ms = now_ms(kernel) + NAMING_MS;
}

bool process_set_copy(struct process *kernel, int pid)
{
    struct standby_copy *copy = &kernel->copy;
    process_end_copy(kernel);
    pid_t host_pid = pid != kernel->inner_pid ? process_find_relative(kernel, pid) : 0;
    int pidfd = host_pid ? (int)syscall(SYS_pidfd_open, host_pid, 0) : -1;
    if (pidfd < 0)
        return false;
    *copy = (struct standby_copy){.pid = host_pid, .inner_pid = pid, .pidfd = pidfd};
    proc_set_oom_score(host_pid, STANDBY_OOM_SCORE);
    watchdog_wake(kernel->sandbox);
    return true;
}

void process_end_copy(struct process *kernel)
{
    struct standby_copy *copy = &kernel->copy;
    if (copy->pid == 0)
        return;
    syscall(SYS_pidfd_send_signal, copy->pidfd, SIGKILL, NULL, 0);
    process_forget_copy(kernel);
    copy->dying_until_ms = now_ms(kernel) + DYING_MS;
}

void process_forget_copy(struct process *kernel)
{
    if (kernel->copy.pid != 0)
        close(kernel->copy.pidfd);
    kernel->copy.pid = 0;
}

struct process_usage process_copy_usage(const struct process *kernel)
{
    pid_t pid = kernel->copy.pid;
    return pid ? (struct process_usage){proc_cpu_ns(pid) / 1000000, proc_own_bytes(pid)}
               : (struct process_usage){0};
}

bool process_copy_is_runnable(const struct process *kernel)
{
    return kernel->copy.pid && proc_state(kernel->copy.pid, kernel->copy.pid) == 'R';
}

void copy_plan_inspection(const struct process *kernel, struct inspection *inspection)
{
    const struct standby_copy *copy = &kernel->copy;
    inspection->inner_copy_pid = copy->pid || now_ms(kernel) < copy->dying_until_ms ? copy->inner_pid : 0;
    inspection->copy_is_unnamed = now_ms(kernel) < copy->awaited_until_ms;
}

/* Its threads count towards Linux's own stop, so it may use only half of the room below that. */
void copy_enforce(const struct inspection *inspection)
{
    struct sandbox *sandbox = inspection->sandbox;
    bool too_large = inspection->copy_bytes > MEMORY_FACTOR * sandbox->memory_mb * MB;
    bool too_many = inspection->processes + inspection->copy_threads > sandbox->processes + PROCESS_SLACK / 2;
    if (sandbox->kernel && sandbox->kernel->copy.inner_pid == inspection->inner_copy_pid &&
        (too_large || too_many))
        process_end_copy(sandbox->kernel);
}

bool copy_end_largest(struct launcher *launcher)
{
    struct sandbox *sandbox;
    struct process *largest = NULL;
    int64_t most_bytes = 0;
    TAILQ_FOREACH(sandbox, &launcher->watched, watchdog.link)
    {
        int64_t bytes = sandbox->kernel ? process_copy_usage(sandbox->kernel).memory_bytes : 0;
        if (bytes > most_bytes) {
            most_bytes = bytes;
            largest = sandbox->kernel;
        }
    }
    if (largest)
        process_end_copy(largest);
    return largest != NULL;
}
