/*
 * Holds sandboxes to their limits without cgroups.
 *
 * A quiet sandbox costs a few clock reads at each sweep: while none of its processes has used the processor,
 * nothing in it has changed. A lively one is surveyed in libuv's pool, less often the longer that takes, and
 * a running cell's own memory is read at every tick.
 */
#include "worker/launcher/verdict.h"

#include <stdlib.h>

#include "kernelgate/host_memory.h"
#include "kernelgate/log.h"
#include "kernelgate/metrics.h"

enum {
    TICK_MS = 20,
    SWEEP_MS = 500,
    MEMORY_EVERY_MS = 100,
    DISK_EVERY_MS = 250,
    REST_FACTOR = 10, /* A survey is followed by this many times its length. */
    MAX_MEMORY_REST_MS = 1000,
    MAX_MEMORY_SURVEYS = 2,
    QUIET_CELL_MS = 30000, /* A cell that has been still for this long is left to the sweep. */
};

static struct metric dropped_metric = {"kernelgate_standbys_dropped_total",
                                       "Standbys ended because the host was short of memory."};

static void on_tick(uv_timer_t *timer);
static void dispatch(struct launcher *launcher);

static void start_survey(struct sandbox *sandbox, bool is_check, uv_work_cb run, uv_after_work_cb done)
{
    struct survey *survey = survey_new(sandbox);
    survey->is_check = is_check;
    survey->may_skip_walk = is_check && !sandbox->watch.check_must_walk;
    survey->purges = sandbox->watch.purges;
    uv_queue_work(sandbox->launcher->loop, &survey->work, run, done);
}

static void on_disk_surveyed(uv_work_t *work, int status)
{
    struct survey *survey = work->data;
    struct sandbox *sandbox = survey->sandbox;
    struct watch *watch = &sandbox->watch;
    uint64_t now = uv_now(sandbox->launcher->loop);
    struct failure failure;
    bool passed = verdict_on_disk(survey, &failure);
    watch->folders = survey->folders;
    disk_reserve_note(survey);
    /* After a purge, look again at once: what was written until the kill is not the next cell's doing. */
    if (passed)
        watch->disk_due_ms = now;
    else if (!survey->is_check) /* A check may have skipped the walk, so it cannot put the next one off. */
        watch->disk_due_ms = now + DISK_EVERY_MS + survey->took_ms * REST_FACTOR;
    watch->disk_stale |= passed;
    if (survey->is_check && !passed && watch->checked != NULL && !survey_is_current(survey)) {
        /* The watchdog got there first, too late to end the cell. Its `done` must still name the limit. */
        start_survey(sandbox, true, survey_disk, on_disk_surveyed);
    } else if (survey->is_check) {
        verdict_finish_check(sandbox, passed ? &failure : NULL);
    } else {
        watch->surveying_disk = false;
        sandbox->launcher->disk_surveys--;
    }
    dispatch(sandbox->launcher);
    survey_free(survey);
}

static void remember_clocks(struct watch *watch, const struct census *census)
{
    watch->clock_count = census->count <= WATCH_MAX_CLOCKS ? (int)census->count : -1;
    watch->clock_sum_ns = 0;
    for (int i = 0; i < watch->clock_count; i++) {
        watch->clock_pids[i] = census->members[i].pid;
        watch->clock_sum_ns += census->members[i].cpu_ns;
    }
}

static bool has_stirred(const struct watch *watch)
{
    int64_t sum_ns = 0;
    for (int i = 0; i < watch->clock_count; i++)
        sum_ns += proc_cpu_ns(watch->clock_pids[i]);
    return watch->clock_count < 0 || sum_ns != watch->clock_sum_ns;
}

static void on_memory_surveyed(uv_work_t *work, int status)
{
    struct survey *survey = work->data;
    struct sandbox *sandbox = survey->sandbox;
    struct watch *watch = &sandbox->watch;
    struct failure failure;
    if (survey->purges == watch->purges)
        remember_clocks(watch, &survey->census);
    bool passed = verdict_on_memory(survey, &failure);
    uint64_t rest_ms = MEMORY_EVERY_MS + survey->took_ms * REST_FACTOR;
    rest_ms = rest_ms < MAX_MEMORY_REST_MS ? rest_ms : MAX_MEMORY_REST_MS;
    watch->memory_due_ms = uv_now(sandbox->launcher->loop) + (watch->memory_suspect ? 2 * TICK_MS : rest_ms);
    if (!survey->is_check) {
        watch->surveying_memory = false;
        sandbox->launcher->memory_surveys--;
    } else if (passed) {
        verdict_finish_check(sandbox, &failure);
    } else if (watch->checked != NULL) {
        start_survey(sandbox, true, survey_disk, on_disk_surveyed);
    }
    dispatch(sandbox->launcher);
    survey_free(survey);
}

void sandbox_check(struct sandbox *sandbox, bool wrote_files,
                   void (*done)(void *context, const struct failure *passed), void *context)
{
    sandbox->watch.check_must_walk = wrote_files;
    sandbox->watch.checked = done;
    sandbox->watch.checked_context = context;
    start_survey(sandbox, true, survey_memory, on_memory_surveyed);
}

bool sandbox_is_suspect(const struct sandbox *sandbox)
{
    const struct process *kernel = sandbox->kernel;
    if (kernel == NULL || !kernel->running)
        return false;
    /* The whole host's new processes and threads, so never fewer than the cell's own. */
    int64_t begun = llabs((int64_t)proc_mark_now().last_pid - kernel->cell_start.last_pid);
    return sandbox->watch.processes + begun > sandbox->processes;
}

int64_t sandbox_disk_room(struct sandbox *sandbox)
{
    int64_t room = sandbox->disk_mb * MB - sandbox->watch.disk_bytes;
    watchdog_wake(sandbox); /* The caller is about to write. */
    return room > 0 ? room : 0;
}

/* Starts the surveys that are most overdue, as far as the pool's share allows. */
static void dispatch(struct launcher *launcher)
{
    uint64_t now = uv_now(launcher->loop);
    for (bool started = true; started;) {
        struct sandbox *sandbox, *memory = NULL, *disk = NULL;
        LIST_FOREACH(sandbox, &launcher->lively, watch.lively_link)
        {
            const struct watch *watch = &sandbox->watch;
            if (!watch->purging && !watch->surveying_memory && watch->memory_stale &&
                watch->memory_due_ms <= now &&
                (memory == NULL || watch->memory_due_ms < memory->watch.memory_due_ms))
                memory = sandbox;
            if (!watch->purging && !watch->surveying_disk && watch->disk_stale && watch->disk_due_ms <= now &&
                (disk == NULL || watch->disk_due_ms < disk->watch.disk_due_ms))
                disk = sandbox;
        }
        started = memory != NULL && launcher->memory_surveys < MAX_MEMORY_SURVEYS;
        if (started) {
            launcher->memory_surveys++;
            memory->watch.surveying_memory = true;
            memory->watch.memory_stale = false;
            start_survey(memory, false, survey_memory, on_memory_surveyed);
        }
        if (disk != NULL && launcher->disk_surveys == 0) {
            launcher->disk_surveys++;
            disk->watch.surveying_disk = true;
            disk->watch.disk_stale = false;
            start_survey(disk, false, survey_disk, on_disk_surveyed);
        }
    }
}

static void set_lively(struct sandbox *sandbox, bool lively)
{
    if (lively && !sandbox->watch.lively)
        LIST_INSERT_HEAD(&sandbox->launcher->lively, sandbox, watch.lively_link);
    else if (!lively && sandbox->watch.lively)
        LIST_REMOVE(sandbox, watch.lively_link);
    sandbox->watch.lively = lively;
}

static void look_at(struct sandbox *sandbox, uint64_t now)
{
    struct watch *watch = &sandbox->watch;
    if (watch->memory_stale || watch->surveying_memory || watch->memory_suspect || has_stirred(watch)) {
        verdict_on_running_cell(sandbox);
        if (!watch->surveying_memory)
            watch->memory_stale = watch->disk_stale = true;
    } else if (!watch->disk_stale && !watch->surveying_disk && now > watch->memory_due_ms &&
               (!sandbox_is_in_cell(sandbox) || now > watch->memory_due_ms + QUIET_CELL_MS)) {
        set_lively(sandbox, false);
    }
}

static void drop_largest_standby(struct launcher *launcher)
{
    struct sandbox *sandbox, *largest = NULL;
    TAILQ_FOREACH(sandbox, &launcher->watched, watch.link)
    {
        if (sandbox->watch.standby_pid != 0 &&
            (largest == NULL || sandbox->watch.standby_bytes > largest->watch.standby_bytes))
            largest = sandbox;
    }
    if (largest == NULL)
        return;
    largest->watch.standby_pid = 0;
    if (largest->kernel != NULL && process_drop_standby(largest->kernel)) {
        metric_add(&dropped_metric, NULL, 1);
        log_warning("ended a standby, because the host is short of memory");
    }
}

static void sweep(struct launcher *launcher)
{
    struct sandbox *sandbox;
    TAILQ_FOREACH(sandbox, &launcher->watched, watch.link)
    {
        if (!sandbox->watch.lively && has_stirred(&sandbox->watch))
            set_lively(sandbox, true);
    }
    if (host_available_bytes() < settings_integer(launcher->settings, "sandbox.host_reserve_mb") * MB)
        drop_largest_standby(launcher);
    cpu_sharing_review(launcher);
}

static void on_tick(uv_timer_t *timer)
{
    struct launcher *launcher = timer->data;
    uint64_t now = uv_now(launcher->loop);
    if (now >= launcher->next_sweep_ms) {
        launcher->next_sweep_ms = now + SWEEP_MS;
        sweep(launcher);
    }
    for (struct sandbox *sandbox = LIST_FIRST(&launcher->lively), *next; sandbox != NULL; sandbox = next) {
        next = LIST_NEXT(sandbox, watch.lively_link);
        look_at(sandbox, now);
    }
    disk_reserve_tend(launcher);
    dispatch(launcher);
    if (!TAILQ_EMPTY(&launcher->watched))
        uv_timer_start(timer, on_tick, LIST_EMPTY(&launcher->lively) ? SWEEP_MS : TICK_MS, 0);
}

void watchdog_wake(struct sandbox *sandbox)
{
    struct launcher *launcher = sandbox->launcher;
    if (!sandbox->watch.enrolled)
        return;
    sandbox->watch.memory_stale = sandbox->watch.disk_stale = true;
    if (LIST_EMPTY(&launcher->lively) && !launcher->stopping)
        uv_timer_start(&launcher->watch_timer, on_tick, TICK_MS, 0);
    set_lively(sandbox, true);
}

static void on_recounted(uv_work_t *work, int status)
{
    struct survey *survey = work->data;
    struct sandbox *sandbox = survey->sandbox;
    if (survey->disk_bytes <= sandbox->disk_mb * MB)
        sandbox->watch.disk_overruns = 0;
    sandbox->watch.disk_bytes = survey->disk_bytes;
    survey->done(survey->context);
    survey_free(survey);
}

bool sandbox_recount_disk(struct sandbox *sandbox, void (*done)(void *context), void *context)
{
    if (sandbox->watch.disk_overruns == 0)
        return false;
    struct survey *survey = survey_new(sandbox);
    survey->done = done;
    survey->context = context;
    uv_queue_work(sandbox->launcher->loop, &survey->work, survey_disk, on_recounted);
    return true;
}

void watchdog_enroll(struct sandbox *sandbox)
{
    uint64_t now = uv_now(sandbox->launcher->loop);
    sandbox->watch = (struct watch){
        .enrolled = true, .memory_due_ms = now + MEMORY_EVERY_MS, .disk_due_ms = now + DISK_EVERY_MS};
    TAILQ_INSERT_TAIL(&sandbox->launcher->watched, sandbox, watch.link);
    watchdog_wake(sandbox);
}

void watchdog_withdraw(struct sandbox *sandbox)
{
    if (sandbox->watch.enrolled)
        TAILQ_REMOVE(&sandbox->launcher->watched, sandbox, watch.link);
    set_lively(sandbox, false);
    sandbox->watch.enrolled = false;
    sandbox->watch.checked = NULL;
}
