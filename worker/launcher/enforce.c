#include "worker/launcher/enforce.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>

#include "kernelgate/memory.h"
#include "kernelgate/metrics.h"

enum {
    MAX_DISK_OVERRUNS = 3,
    MAX_EXCUSED = 1024 /* The dead still hold process ids, which all users need. */
};

static struct metric passed_metric = {"kernelgate_limits_passed_total",
                                      "Times that a session passed a limit.", "limit"};

static void name_limit(struct failure *failure, const char *name, const char *what, int64_t limit,
                       int64_t used, const char *unit)
{
    metric_add(&passed_metric, name, 1);
    failure_set(
        failure, FAILURE_TOO_LARGE,
        "the session passed its %s limit of %lld%s (it reached %lld%s); to raise it, set limits.%s when "
        "creating the session",
        what, (long long)limit, unit, (long long)used, unit, name);
    failure_hint(failure, "Create the session with a higher limits.%s; the operator sets the ceiling.", name);
}

static void name_memory_limit(struct failure *failure, const struct sandbox *sandbox, int64_t bytes)
{
    name_limit(failure, "memory_mb", "memory", sandbox->memory_mb, (bytes + MB - 1) / MB, " MB");
}

void sandbox_finish_check(struct sandbox *sandbox, const struct failure *passed)
{
    struct watchdog_state *state = &sandbox->watchdog;
    void (*checked)(void *, const struct failure *) = state->checked;
    /* The next cell must not start while a purge could take its children. */
    if (checked && passed && state->purging) {
        free(state->held_answer);
        state->held_answer = (struct failure *)memory_copy(passed, sizeof *passed);
        return;
    }
    state->checked = NULL;
    if (checked)
        checked(state->checked_context, passed);
}

static void on_purged(struct pool_job *job)
{
    struct inspection *inspection = inspection_of(job);
    struct sandbox *sandbox = inspection->sandbox;
    /* The kernel is killed last, so that its standby takes over only when the rest are gone. */
    if (sandbox->kernel && sandbox->kernel->failure && sandbox->kernel->pid == inspection->kernel_pid)
        process_signal(sandbox->kernel, SIGKILL);
    sandbox->watchdog.purging = false;
    sandbox->watchdog.excused = MIN(inspection->dead, MAX_EXCUSED);
    sandbox->watchdog.purges++;
    watchdog_wake(sandbox);
    struct failure *held = sandbox->watchdog.held_answer;
    sandbox->watchdog.held_answer = NULL;
    if (held)
        sandbox_finish_check(sandbox, held);
    free(held);
    inspection_free(inspection);
}

static void kill_processes(struct deferred *delay)
{
    struct inspection *inspection = CONTAINER_OF(delay, struct inspection, delay);
    const struct launcher *launcher = inspection->sandbox->launcher;
    const struct process *kernel = inspection->sandbox->kernel;
    if (kernel && kernel->running && kernel->pid == inspection->kernel_pid) {
        points_copy(&inspection->points, &kernel->points);
        inspection->spares_kernel = !kernel->failure;
    }
    thread_pool_submit(launcher->process_threads, &inspection->job, kill_tree, on_purged);
}

/*
 * The kernel's unread messages may name a new standby, which the purge must spare. A turn of the loop runs
 * deferred work before it reads sockets, so it takes a second deferral to be sure that they have been read.
 */
static void wait_for_messages(struct deferred *delay)
{
    deferred_start(CONTAINER_OF(delay, struct inspection, delay)->sandbox->launcher->loop, delay,
                   kill_processes);
}

void sandbox_purge(struct sandbox *sandbox, const struct failure *failure, bool with_kernel)
{
    struct process *process;
    LIST_FOREACH(process, &sandbox->all_processes, link)
    {
        if (process->running && (with_kernel || process != sandbox->kernel)) {
            process_note_failure(process, failure);
            process_signal(process, SIGSTOP);
            process_expect_death(process);
        }
    }
    /* Otherwise a cell's end, or the kernel's death, tells the user. */
    if (!with_kernel && !sandbox_is_in_cell(sandbox) && !sandbox->watchdog.checked)
        sandbox->watchdog.idle_purge = *failure;
    sandbox->watchdog.purging = true;
    sandbox->watchdog.purges++;
    sandbox->watchdog.memory_suspect = false;
    deferred_start(sandbox->launcher->loop, &inspection_new(sandbox)->delay, wait_for_messages);
}

bool sandbox_is_in_cell(const struct sandbox *sandbox)
{
    return sandbox->kernel && sandbox->kernel->in_cell;
}

static void note_peak(struct sandbox *sandbox, int64_t bytes)
{
    if (sandbox_is_in_cell(sandbox) && bytes > sandbox->kernel->usage.memory_bytes)
        sandbox->kernel->usage.memory_bytes = bytes;
}

bool inspection_is_current(const struct inspection *inspection)
{
    const struct watchdog_state *state = &inspection->sandbox->watchdog;
    return state->enrolled && !state->purging && state->purges == inspection->purges;
}

static enum disk_occasion occasion_of(const struct inspection *inspection)
{
    return inspection->is_check                      ? DISK_AFTER_CELL
           : sandbox_is_in_cell(inspection->sandbox) ? DISK_DURING_CELL
                                                     : DISK_WHILE_IDLE;
}

bool enforce_quota(const struct inspection *inspection, struct failure *failure)
{
    if (!inspection->walked_workspace || !inspection_is_current(inspection))
        return false;
    struct sandbox *sandbox = inspection->sandbox;
    struct watchdog_state *state = &sandbox->watchdog;
    struct quota *quota = sandbox->quota;
    /* The sum falls when a process ends that nobody in the sandbox waits for. */
    int64_t written_bytes = llabs(inspection->workspace.written_bytes - state->workspace.written_bytes);
    state->workspace = inspection->workspace;
    quota->used_bytes = state->workspace.bytes;
    if (quota->used_bytes <= quota->limit_bytes)
        quota->overruns = 0;
    enum disk_action action =
        disk_limit_step_shared(&state->workspace_limit, quota->used_bytes, quota->limit_bytes,
                               occasion_of(inspection), written_bytes);
    if (action == DISK_ALLOW)
        return false;
    metric_add(&passed_metric, "workspace_quota", 1);
    failure_set(failure, FAILURE_TOO_LARGE,
                "the workspace passed its quota of %lld MB (it holds %lld MB); nothing was deleted, but "
                "nothing more may be written until there is room",
                (long long)(quota->limit_bytes / MB), (long long)((quota->used_bytes + MB - 1) / MB));
    failure_hint(failure, "Delete some files, or ask the operator to raise workspaces.quota_mb.");
    if (action != DISK_REPORT) {
        quota->overruns++;
        sandbox_purge(sandbox, failure, action == DISK_KILL_ALL);
    }
    return true;
}

static int check_quota_overruns(struct sandbox *sandbox, struct failure *failure)
{
    const struct quota *quota = sandbox->quota;
    if (!quota || quota->overruns < MAX_DISK_OVERRUNS)
        return 0;
    watchdog_wake(sandbox);
    failure_set(
        failure, FAILURE_TOO_LARGE,
        "the workspace has passed its quota of %lld MB (workspaces.quota_mb) %d times, and holds %lld "
        "MB; its sessions run no more code until files are deleted from outside them",
        (long long)(quota->limit_bytes / MB), MAX_DISK_OVERRUNS, (long long)(quota->used_bytes / MB));
    return failure_hint(failure, "Use DELETE /v1/workspaces/WORKSPACE/files/PATH.");
}

bool enforce_disk_limit(const struct inspection *inspection, struct failure *failure)
{
    if (!inspection_is_current(inspection))
        return false;
    struct sandbox *sandbox = inspection->sandbox;
    int64_t bytes = sandbox->watchdog.disk_bytes = inspection->disk_bytes;
    enum disk_action action =
        disk_limit_step(&sandbox->watchdog.disk_limit, bytes, sandbox->disk_mb * MB, occasion_of(inspection));
    if (action == DISK_ALLOW)
        return false;
    name_limit(failure, "disk_mb", "disk", sandbox->disk_mb, (bytes + MB - 1) / MB, " MB");
    if (action != DISK_REPORT)
        sandbox_purge(sandbox, failure, action == DISK_KILL_ALL);
    return true;
}

/* Each overrun leaves behind what was written before the watchdog looked, so their number needs a bound. */
int sandbox_check_overruns(struct sandbox *sandbox, struct failure *failure)
{
    if (check_quota_overruns(sandbox, failure) != 0)
        return failure->code;
    if (sandbox->watchdog.disk_limit.overruns < MAX_DISK_OVERRUNS)
        return sandbox_check_disk_stops(sandbox, failure);
    watchdog_wake(sandbox);
    failure_set(
        failure, FAILURE_TOO_LARGE,
        "the session has passed its disk limit of %lld MB (limits.disk_mb) %d times, and holds %lld MB; "
        "it runs no more code until files are deleted from outside it",
        (long long)sandbox->disk_mb, MAX_DISK_OVERRUNS, (long long)(sandbox->watchdog.disk_bytes / MB));
    return failure_hint(
        failure,
        "Use DELETE /v1/sessions/SESSION/files/PATH, or create a session with a higher limits.disk_mb.");
}

bool enforce_memory_limit(const struct inspection *inspection, struct failure *failure)
{
    if (!inspection_is_current(inspection))
        return false;
    struct sandbox *sandbox = inspection->sandbox;
    struct watchdog_state *state = &sandbox->watchdog;
    note_peak(sandbox, inspection->memory_bytes);
    state->excused = MIN(state->excused, inspection->dead);
    state->processes = inspection->processes - state->excused;
    sandbox->cpu.runnable = inspection->runnable;
    copy_enforce(inspection);

    /* For a moment after each cell there are two standbys, and the old one counts. So a limit is passed only
     * if two measurements in a row say so. */
    bool too_large = inspection->memory_bytes > sandbox->memory_mb * MB,
         too_many = state->processes > sandbox->processes;
    bool sure =
        !inspection->copy_is_unnamed && (state->memory_suspect || (inspection->is_check && !too_large));
    state->memory_suspect = (too_large || too_many) && !sure && !inspection->copy_is_unnamed;
    if (!sure || !(too_large || too_many))
        return false;
    if (too_large)
        name_memory_limit(failure, sandbox, inspection->memory_bytes);
    else
        name_limit(failure, "processes", "process and thread", sandbox->processes, state->processes, "");
    sandbox_purge(sandbox, failure, !inspection->is_check);
    return true;
}

void enforce_cell_memory(struct sandbox *sandbox)
{
    if (!sandbox_is_in_cell(sandbox) || !sandbox->kernel->running || sandbox->watchdog.purging ||
        sandbox->kernel->failure)
        return;
    int64_t bytes = process_own_bytes(sandbox->kernel);
    note_peak(sandbox, bytes);
    if (bytes > sandbox->memory_mb * MB) {
        struct failure failure;
        name_memory_limit(&failure, sandbox, bytes);
        sandbox_purge(sandbox, &failure, true);
    }
}
