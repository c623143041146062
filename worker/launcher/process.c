/*
 * One kernel or command, known through the socket of its keeper: the parent that waits for it.
 * The reports come in this order: "keeper",
 * "started PID", then "exit PID STATUS" for each child of the keeper. Anything else is the reason why it
 * could not start. However it ends, the socket closes, so that is the one place where a process is wound up.
 */
#include "worker/launcher/internal.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kernelgate/memory.h"
#include "kernelgate/text.h"

/* Users' code can send its keeper SIGSTOP, and no exit would be reported. A keeper this late is killed. */
enum {
    KEEPER_PATIENCE_MS = 10000
};

static void on_closed(uv_handle_t *timer)
{
    struct process *process = timer->data;
    sandbox_release(process->sandbox);
    free(process->failure);
    free(process->points.list);
    free(process);
}

static void free_if_done(struct process *process)
{
    if (process->owned || process->reports)
        return;
    LIST_REMOVE(process, link);
    uv_close((uv_handle_t *)&process->kill_timer, on_closed);
}

static void close_far_ends(struct process *process)
{
    descriptor_close(&process->far_reports);
    descriptor_close(&process->far_control);
    descriptor_close(&process->far_output);
    descriptor_close(&process->far_errors);
}

static void set_stage(struct process *process, enum process_stage stage)
{
    struct warm_template *template = &process->sandbox->environment->template;
    assert(stage >= process->stage);
    if (process->stage == PROCESS_QUEUED)
        TAILQ_REMOVE(&template->queue, process, queue_link);
    if (stage == PROCESS_QUEUED)
        TAILQ_INSERT_TAIL(&template->queue, process, queue_link);
    if (!process->is_from_point)
        template->forks_in_flight += (stage == PROCESS_FORKING) - (process->stage == PROCESS_FORKING);
    assert(template->forks_in_flight >= 0);
    process->stage = stage;
}

static void tell_exit(struct process *process, int status)
{
    struct sandbox *sandbox = process->sandbox;
    assert(!process->exit_told);
    process->running = process->in_cell = false;
    process->exit_told = true;
    descriptor_close(&process->pidfd);
    descriptor_close(&process->memory_fd);
    uv_timer_stop(&process->kill_timer);
    struct failure *failure = process->failure;
    process->failure = NULL;

    if (process == sandbox->waiting && sandbox->is_spare) {
        environment_on_spare_lost(sandbox, failure);
    } else if (process == sandbox->waiting) {
        process_close(process);
    } else if (process->owned && !sandbox->destroyed) {
        const struct process_exit exit = {WIFEXITED(status) ? WEXITSTATUS(status) : 0,
                                          WIFSIGNALED(status) ? WTERMSIG(status) : 0, failure};
        process->exited(process->context, &exit);
    }
    free(failure);
}

bool process_adopt(struct process *process, pid_t pid, pid_t inner_pid)
{
    process->pid = pid;
    process->inner_pid = inner_pid;
    process->pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    return process->running = process->pidfd >= 0;
}

static void on_started(struct process *process, pid_t pid, pid_t inner_pid)
{
    /* If it is gone already, the keeper's report follows. */
    if (!process_adopt(process, pid, inner_pid) && errno != ESRCH)
        process_end(process, NULL);
    if (process->is_from_point && process->running)
        nesting_admit_kernel(process);
    cpu_sharing_admit(process);
    if (process->early_signal != 0)
        process_signal(process, process->early_signal);
    if (process->sandbox->is_spare)
        environment_tell_ready(process->sandbox->environment, NULL);
    else
        watchdog_wake(process->sandbox);
}

static void note_failed_start(struct process *process, const char *reason)
{
    struct failure failure;
    failure_set(&failure, FAILURE_UNAVAILABLE, "a process could not be started in the sandbox: %s", reason);
    failure_hint(&failure, "Try again. `kernelgate doctor` on the worker's host tests the sandbox.");
    process_note_failure(process, &failure);
}

static void on_packet(void *context, const char *text, pid_t sender)
{
    struct process *process = context;
    if (process->stage == PROCESS_FORKING && text_equal(text, "keeper")) {
        process->keeper_pid = sender;
        set_stage(process, PROCESS_KEPT);
        template_feed(process->sandbox->environment);
    } else if (process->pid == 0 && text_starts_with(text, "started ")) {
        on_started(process, sender, (pid_t)strtol(strchr(text, ' '), NULL, 10));
    } else if (text_starts_with(text, "exit ")) {
        char *rest;
        if (strtol(strchr(text, ' '), &rest, 10) == process->inner_pid && !process->exit_told)
            tell_exit(process, (int)strtol(rest, NULL, 10));
    } else if (!process->exit_told) {
        note_failed_start(process, text);
        process_end(process, NULL);
    }
}

static void on_ended(void *context)
{
    struct process *process = context;
    set_stage(process, PROCESS_OVER);
    process->keeper_pid = 0;
    if (!process->exit_told) {
        if (process->pid == 0)
            note_failed_start(process, "it ended before it could say why");
        process_signal(process, SIGKILL);
        tell_exit(process, SIGKILL);
    }
    process->reports = NULL;
    template_feed(process->sandbox->environment);
    free_if_done(process);
}

static bool open_ends(int *near, int *far, bool we_write)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;
    *near = ends[we_write];
    *far = ends[!we_write];
    return fcntl(*near, F_SETFL, O_NONBLOCK) == 0;
}

static bool open_input(struct process *process, enum process_input input)
{
    if (input == INPUT_NONE)
        return (process->far_control = open("/dev/null", O_RDONLY | O_CLOEXEC)) >= 0;
    if (input == INPUT_PIPE)
        return open_ends(&process->pipes.control, &process->far_control, true);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    process->pipes.control = ends[0];
    process->far_control = ends[1];
    return fcntl(ends[0], F_SETFL, O_NONBLOCK) == 0;
}

static bool open_standard_ends(struct process *process, enum process_input input)
{
    if (input == INPUT_TERMINAL)
        return terminal_open_ends(process);
    return open_input(process, input) && open_ends(&process->pipes.output, &process->far_output, false) &&
           open_ends(&process->pipes.errors, &process->far_errors, false);
}

static struct process *give_up(struct process *process, struct failure *failure)
{
    failure_set(failure, FAILURE_NO_CAPACITY, "the worker cannot start another process: %s", strerror(errno));
    process_close(process);
    return NULL;
}

struct process *process_new(struct sandbox *sandbox, enum process_input input, struct failure *failure)
{
    static const struct report_events events = {on_packet, on_ended};
    uv_loop_t *loop = sandbox->launcher->loop;
    struct process *process = memory_new(sizeof *process);
    *process = (struct process){.sandbox = sandbox,
                                .owned = true,
                                .pidfd = -1,
                                .memory_fd = -1,
                                .pipes = {-1, -1, -1},
                                .kill_timer.data = process};
    process->far_reports = process->far_control = process->far_output = process->far_errors = -1;
    sandbox_hold(sandbox);
    LIST_INSERT_HEAD(&sandbox->all_processes, process, link);
    uv_timer_init(loop, &process->kill_timer);

    if (!open_standard_ends(process, input) ||
        !(process->reports = reports_open(loop, &events, process, &process->far_reports)))
        return give_up(process, failure);
    if (sandbox->broken)
        process_end(process, sandbox->broken);
    else if (sandbox->built)
        process_on_sandbox_built(process);
    return process;
}

struct process *process_assign(struct process *process, json_t *task, struct process_pipes *pipes,
                               process_exit_callback *exited, void *context, struct failure *failure)
{
    int fd = json_to_descriptor(task);
    json_decref(task);
    if (fd < 0)
        return give_up(process, failure);
    /* This fails only if the process is over, and then its exit follows. */
    if (!reports_send(process->reports, '.', &fd, 1))
        process_end(process, NULL);
    close(fd);
    *pipes = process->pipes;
    process->pipes = (struct process_pipes){-1, -1, -1};
    process->exited = exited;
    process->context = context;
    watchdog_wake(process->sandbox);
    return process;
}

void process_on_sandbox_built(struct process *process)
{
    if (process->stage != PROCESS_AWAITS_SANDBOX)
        return;
    if (process->is_from_point) {
        nesting_order_kernel(process);
        return;
    }
    set_stage(process, PROCESS_QUEUED);
    template_feed(process->sandbox->environment);
}

void process_on_sent(struct process *process)
{
    set_stage(process, PROCESS_FORKING);
    close_far_ends(process);
}

void process_note_failure(struct process *process, const struct failure *failure)
{
    if (failure && !process->failure && !process->exit_told)
        process->failure = (struct failure *)memory_copy(failure, sizeof *failure);
}

void process_end(struct process *process, const struct failure *failure)
{
    process_note_failure(process, failure);
    if (process->stage < PROCESS_FORKING)
        set_stage(process, PROCESS_OVER);
    close_far_ends(process);
    if (process->reports)
        reports_hang_up(process->reports);
    process_signal(process, SIGKILL);
}

void process_release(struct process *process)
{
    struct sandbox *sandbox = process->sandbox;
    assert(process->owned);
    if (sandbox->kernel == process)
        sandbox->kernel = NULL;
    if (sandbox->waiting == process)
        sandbox->waiting = NULL;
    descriptor_close(&process->pipes.control);
    descriptor_close(&process->pipes.output);
    descriptor_close(&process->pipes.errors);
    process->owned = false;
    free_if_done(process);
}

void process_close(struct process *process)
{
    process_end(process, NULL);
    process_release(process);
}

static void on_keeper_silent(uv_timer_t *timer)
{
    const struct process *process = timer->data;
    if (process->keeper_pid > 0)
        kill(process->keeper_pid, SIGKILL);
}

void process_expect_death(struct process *process)
{
    if (process->keeper_pid <= 0)
        return;
    kill(process->keeper_pid, SIGCONT);
    if (process->running && !uv_is_active((uv_handle_t *)&process->kill_timer))
        uv_timer_start(&process->kill_timer, on_keeper_silent, KEEPER_PATIENCE_MS, 0);
}

void process_signal(struct process *process, int signal)
{
    /* Python handles signals only in its main thread, which sleeps on if another thread receives them. */
    bool for_main_thread = signal == SIGINT || signal == SIGURG;
    if (process->running) {
        if (syscall(SYS_pidfd_send_signal, process->pidfd, for_main_thread ? 0 : signal, NULL, 0) == 0 &&
            for_main_thread)
            tgkill(process->pid, process->pid, signal);
    } else if (process->pid == 0 && process->early_signal != SIGKILL) {
        process->early_signal = signal;
    }
    if (signal == SIGKILL)
        process_expect_death(process);
}
