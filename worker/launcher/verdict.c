#include "worker/launcher/verdict.h"

#include <signal.h>
#include <stdlib.h>

#include "kernelgate/memory.h"
#include "kernelgate/metrics.h"

enum {
    DISK_GRACE_BYTES = 65536,
    MAX_DISK_OVERRUNS = 3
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

void verdict_finish_check(struct sandbox *sandbox, const struct failure *passed)
{
    struct watch *watch = &sandbox->watch;
    void (*checked)(void *, const struct failure *) = watch->checked;
    /* The next cell must not start while a purge could take its children. */
    if (checked != NULL && passed != NULL && watch->purging) {
        free(watch->held_verdict);
        watch->held_verdict = (struct failure *)memory_copy(passed, sizeof *passed);
        return;
    }
    watch->checked = NULL;
    if (checked != NULL)
        checked(watch->checked_context, passed);
}

static void on_purged(uv_work_t *work, int status)
{
    struct survey *survey = work->data;
    struct sandbox *sandbox = survey->sandbox;
    /* Last, so that the standby takes over only when the rest are gone. */
    if (sandbox->kernel != NULL && sandbox->kernel->failure != NULL &&
        sandbox->kernel->pid == survey->kernel_pid)
        process_signal(sandbox->kernel, SIGKILL);
    sandbox->watch.purging = false;
    sandbox->watch.purges++;
    watchdog_wake(sandbox);
    struct failure *held = sandbox->watch.held_verdict;
    sandbox->watch.held_verdict = NULL;
    if (held != NULL)
        verdict_finish_check(sandbox, held);
    free(held);
    survey_free(survey);
}

static void let_loop_turn(uv_work_t *work)
{
}

static void on_loop_turned(uv_work_t *work, int status)
{
    struct survey *survey = work->data;
    const struct process *kernel = survey->sandbox->kernel;
    if (kernel != NULL && kernel->running && kernel->pid == survey->kernel_pid)
        survey->inner_standby_pid = kernel->inner_standby_pid;
    uv_queue_work(survey->sandbox->launcher->loop, work, survey_purge, on_purged);
}

void verdict_purge(struct sandbox *sandbox, const struct failure *failure, bool with_kernel)
{
    struct process *process;
    LIST_FOREACH(process, &sandbox->all_processes, link)
    {
        if (process->running && (with_kernel || process != sandbox->kernel)) {
            process_blame(process, failure);
            process_signal(process, SIGSTOP);
            process_expect_death(process);
        }
    }
    sandbox->watch.purging = true;
    sandbox->watch.purges++;
    sandbox->watch.memory_suspect = false;
    /* The kernel's last words are read first: they may name a new standby, which the purge must spare. */
    uv_queue_work(sandbox->launcher->loop, &survey_new(sandbox)->work, let_loop_turn, on_loop_turned);
}

bool sandbox_is_in_cell(const struct sandbox *sandbox)
{
    return sandbox->kernel != NULL && sandbox->kernel->in_cell;
}

static void note_peak(struct sandbox *sandbox, int64_t bytes)
{
    if (sandbox_is_in_cell(sandbox) && bytes > sandbox->kernel->usage.memory_bytes)
        sandbox->kernel->usage.memory_bytes = bytes;
}

bool survey_is_current(const struct survey *survey)
{
    const struct watch *watch = &survey->sandbox->watch;
    return watch->enrolled && !watch->purging && watch->purges == survey->purges;
}

/*
 * Files outlive the kill, and the user must be able to run a cell that deletes them: so only growth is
 * punished. An idle kernel is spared the first time, since an upload or a command may be the cause.
 */
bool verdict_on_disk(const struct survey *survey, struct failure *failure)
{
    if (!survey_is_current(survey))
        return false;
    struct sandbox *sandbox = survey->sandbox;
    struct watch *watch = &sandbox->watch;
    int64_t limit = sandbox->disk_mb * MB, bytes = survey->disk_bytes;
    bool grew = bytes > limit && bytes > watch->disk_excused_bytes;
    bool excused = watch->disk_settling;
    watch->disk_bytes = bytes;
    watch->disk_settling = grew && !excused;
    if (grew || bytes + DISK_GRACE_BYTES < watch->disk_excused_bytes)
        watch->disk_excused_bytes = bytes > limit ? bytes + DISK_GRACE_BYTES : 0;
    watch->disk_strikes *= bytes > limit;
    bool punished = grew && !excused;
    watch->disk_overruns = bytes > limit ? watch->disk_overruns + punished : 0;
    if (!punished && !(survey->is_check && bytes > limit))
        return false;
    name_limit(failure, "disk_mb", "disk", sandbox->disk_mb, (bytes + MB - 1) / MB, " MB");
    if (punished)
        verdict_purge(sandbox, failure,
                      !survey->is_check && (sandbox_is_in_cell(sandbox) || watch->disk_strikes++ > 0));
    return true;
}

/* Each overrun leaves behind what was written before the watchdog looked, so their number needs a bound. */
int sandbox_check_overruns(struct sandbox *sandbox, struct failure *failure)
{
    if (sandbox->watch.disk_overruns < MAX_DISK_OVERRUNS)
        return sandbox_check_disk_stops(sandbox, failure);
    watchdog_wake(sandbox);
    failure_set(
        failure, FAILURE_TOO_LARGE,
        "the session has passed its disk limit of %lld MB (limits.disk_mb) %d times, and holds %lld MB; "
        "it runs no more code until files are deleted from outside it",
        (long long)sandbox->disk_mb, MAX_DISK_OVERRUNS, (long long)(sandbox->watch.disk_bytes / MB));
    return failure_hint(
        failure,
        "Use DELETE /v1/sessions/SESSION/files/PATH, or create a session with a higher limits.disk_mb.");
}

bool verdict_on_memory(const struct survey *survey, struct failure *failure)
{
    if (!survey_is_current(survey))
        return false;
    struct sandbox *sandbox = survey->sandbox;
    struct watch *watch = &sandbox->watch;
    note_peak(sandbox, survey->memory_bytes);
    watch->processes = survey->processes;
    sandbox->cpu.runnable = survey->runnable;
    if (survey->standby_pid != 0 && survey->standby_pid != watch->standby_pid && sandbox->kernel != NULL &&
        sandbox->kernel->pid != survey->standby_pid)
        proc_set_oom_score(survey->standby_pid, STANDBY_OOM_SCORE);
    watch->standby_pid = survey->standby_pid;
    watch->standby_bytes = survey->standby_bytes;

    /* One standby is replacing another for a moment after each cell, so it takes two surveys to be sure. */
    bool too_large = survey->memory_bytes > sandbox->memory_mb * MB,
         too_many = survey->processes > sandbox->processes;
    bool sure = watch->memory_suspect || (survey->is_check && !too_large);
    watch->memory_suspect = (too_large || too_many) && !sure;
    if (!sure || !(too_large || too_many))
        return false;
    if (too_large)
        name_memory_limit(failure, sandbox, survey->memory_bytes);
    else
        name_limit(failure, "processes", "process and thread", sandbox->processes, survey->processes, "");
    verdict_purge(sandbox, failure, !survey->is_check);
    return true;
}

void verdict_on_running_cell(struct sandbox *sandbox)
{
    if (!sandbox_is_in_cell(sandbox) || !sandbox->kernel->running || sandbox->watch.purging ||
        sandbox->kernel->failure != NULL)
        return;
    int64_t bytes = process_own_bytes(sandbox->kernel);
    note_peak(sandbox, bytes);
    if (bytes > sandbox->memory_mb * MB) {
        struct failure failure;
        name_memory_limit(&failure, sandbox, bytes);
        verdict_purge(sandbox, &failure, true);
    }
}
