/*
 * Holds sandboxes to their limits without cgroups.
 *
 * A quiet sandbox costs a few clock reads at each sweep: while none of its processes has used the processor,
 * nothing in it has changed. An active one is measured on the watchdog's own threads, less often the longer
 * that takes, and a running cell's own memory is read at every tick.
 */
#include "worker/launcher/enforce.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "kernelgate/memory.h"

enum {
    TICK_MS = 20,
    SWEEP_MS = 500,
    MEMORY_EVERY_MS = 100,
    DISK_EVERY_MS = 250,
    REST_FACTOR = 10, /* An inspection is followed by a rest this many times as long. */
    MAX_MEMORY_REST_MS = 1000,
    MAX_MEMORY_INSPECTIONS = 2,
    PROCESS_THREADS = MAX_MEMORY_INSPECTIONS + 2, /* The others serve checks and purges. */
    DISK_THREADS = 3,                             /* One for routine walks, and the others for checks. */
    QUIET_CELL_MS = 30000, /* A cell that has been still for this long is left to the sweep. */
};

static void on_tick(uv_timer_t *timer);
static void dispatch(struct launcher *launcher);

static void on_memory_measured(struct pool_job *job);
static void on_disk_measured(struct pool_job *job);

static struct pool_job *new_job(struct sandbox *sandbox, bool is_check)
{
    struct inspection *inspection = inspection_new(sandbox);
    inspection->is_check = is_check;
    inspection->may_skip_walk = is_check && !sandbox->watchdog.check_must_walk;
    inspection->purges = sandbox->watchdog.purges;
    return &inspection->job;
}

static void measure_memory(struct sandbox *sandbox, bool is_check)
{
    const struct launcher *launcher = sandbox->launcher;
    thread_pool_submit(launcher->process_threads, new_job(sandbox, is_check), inspect_memory,
                       on_memory_measured);
}

static void measure_disk(struct sandbox *sandbox, bool is_check)
{
    const struct launcher *launcher = sandbox->launcher;
    thread_pool_submit(launcher->disk_threads, new_job(sandbox, is_check), inspect_disk, on_disk_measured);
}

/* It is being killed, and its exit is yet to be reported. */
static bool kernel_is_doomed(const struct sandbox *sandbox)
{
    return sandbox->kernel && sandbox->kernel->running && sandbox->kernel->failure;
}

static void on_disk_measured(struct pool_job *job)
{
    struct inspection *inspection = inspection_of(job);
    struct sandbox *sandbox = inspection->sandbox;
    struct watchdog_state *state = &sandbox->watchdog;
    uint64_t now = uv_now(sandbox->launcher->loop);
    struct failure failure;
    bool passed = enforce_disk_limit(inspection, &failure) || enforce_quota(inspection, &failure);
    state->folders = inspection->folders;
    disk_reserve_note(inspection);
    /* After a purge, look again at once: what was written until the kill is not the next cell's doing. */
    if (passed)
        state->disk_due_ms = now;
    else if (!inspection
                  ->is_check) /* A check may have skipped the walk, so it cannot put the next one off. */
        state->disk_due_ms = now + DISK_EVERY_MS + inspection->took_ms * REST_FACTOR;
    state->disk_stale |= passed;
    if (inspection->is_check && state->checked &&
        ((!passed && !inspection_is_current(inspection)) || kernel_is_doomed(sandbox))) {
        /* A purge began during this check, so the result was discarded. Measure again, or the cell's `done`
         * would not name the limit. If it takes the kernel, the next cell must not be sent to that. */
        measure_disk(sandbox, true);
    } else if (inspection->is_check) {
        sandbox_finish_check(sandbox, passed ? &failure : NULL);
    } else {
        state->measuring_disk = false;
        sandbox->launcher->disk_inspections--;
    }
    dispatch(sandbox->launcher);
    inspection_free(inspection);
}

static bool is_keeper(const struct inspection *inspection, pid_t pid)
{
    for (size_t i = 0; i < inspection->root_count; i++)
        if (inspection->roots[i] == pid)
            return true;
    return false;
}

static void remember_clocks(struct watchdog_state *state, const struct inspection *inspection)
{
    const struct process_tree *tree = &inspection->tree;
    state->clock_count =
        tree->count <= WATCHDOG_MAX_CLOCKS + inspection->points.count ? (int)tree->count : -1;
    if (state->clock_count > 0)
        state->clock_pids = memory_resize(state->clock_pids, tree->count * sizeof *state->clock_pids);
    state->clock_sum_ns = state->keeper_sum_ns = state->keeper_clocks = 0;
    for (int i = 0; i < state->clock_count; i++) {
        state->clock_pids[i] = tree->members[i].pid;
        state->clock_sum_ns += tree->members[i].cpu_ns;
        if (i == state->keeper_clocks && is_keeper(inspection, tree->members[i].pid)) {
            state->keeper_clocks++;
            state->keeper_sum_ns = state->clock_sum_ns;
        }
    }
}

/*
 * A keeper's clock shows that a process ended while the tree was being read, which may have hidden its
 * children. A sandbox goes quiet only after that was ruled out, and keepers run no code of the user's.
 */
static bool has_used_cpu(const struct watchdog_state *state)
{
    int64_t sum_ns = state->active ? 0 : state->keeper_sum_ns;
    for (int i = state->active ? 0 : state->keeper_clocks; i < state->clock_count; i++)
        sum_ns += proc_cpu_ns(state->clock_pids[i]);
    return state->clock_count < 0 || sum_ns != state->clock_sum_ns;
}

static void on_memory_measured(struct pool_job *job)
{
    struct inspection *inspection = inspection_of(job);
    struct sandbox *sandbox = inspection->sandbox;
    struct watchdog_state *state = &sandbox->watchdog;
    struct failure failure;
    if (inspection->purges == state->purges && state->enrolled)
        remember_clocks(state, inspection);
    points_enforce(inspection);
    usage_note(inspection);
    bool passed = enforce_memory_limit(inspection, &failure);
    uint64_t rest_ms = MEMORY_EVERY_MS + inspection->took_ms * REST_FACTOR;
    rest_ms = rest_ms < MAX_MEMORY_REST_MS ? rest_ms : MAX_MEMORY_REST_MS;
    state->memory_due_ms = uv_now(sandbox->launcher->loop) + (state->memory_suspect ? 2 * TICK_MS : rest_ms);
    if (!inspection->is_check) {
        state->measuring_memory = false;
        sandbox->launcher->memory_inspections--;
    } else if (passed && !kernel_is_doomed(sandbox)) {
        sandbox_finish_check(sandbox, &failure);
    } else if (state->checked) {
        measure_disk(sandbox, true);
    }
    dispatch(sandbox->launcher);
    inspection_free(inspection);
}

void sandbox_check(struct sandbox *sandbox, bool wrote_files,
                   void (*done)(void *context, const struct failure *passed), void *context)
{
    sandbox->watchdog.check_must_walk = wrote_files;
    sandbox->watchdog.checked = done;
    sandbox->watchdog.checked_context = context;
    measure_memory(sandbox, true);
}

bool sandbox_is_suspect(const struct sandbox *sandbox)
{
    const struct process *kernel = sandbox->kernel;
    if (!kernel || !kernel->running)
        return false;
    /* The whole host's new processes and threads, so never fewer than the cell's own. */
    int64_t begun = llabs((int64_t)proc_mark_now().last_pid - kernel->cell_start.last_pid);
    return kernel_is_doomed(sandbox) || sandbox->watchdog.processes + begun > sandbox->processes;
}

bool sandbox_is_still_since(const struct sandbox *sandbox, uint64_t since_ms)
{
    const struct watchdog_state *state = &sandbox->watchdog;
    return !state->active && state->memory_due_ms < since_ms && !has_used_cpu(state);
}

/* Starts the inspections that are most overdue, as many as may run at once. */
static void dispatch(struct launcher *launcher)
{
    uint64_t now = uv_now(launcher->loop);
    for (bool started = true; started;) {
        struct sandbox *sandbox, *memory = NULL, *disk = NULL;
        LIST_FOREACH(sandbox, &launcher->active, watchdog.active_link)
        {
            const struct watchdog_state *state = &sandbox->watchdog;
            if (!state->purging && !state->measuring_memory && state->memory_stale &&
                state->memory_due_ms <= now &&
                (!memory || state->memory_due_ms < memory->watchdog.memory_due_ms))
                memory = sandbox;
            if (!state->purging && !state->measuring_disk && state->disk_stale && state->disk_due_ms <= now &&
                (!disk || state->disk_due_ms < disk->watchdog.disk_due_ms))
                disk = sandbox;
        }
        started = memory && launcher->memory_inspections < MAX_MEMORY_INSPECTIONS;
        if (started) {
            launcher->memory_inspections++;
            memory->watchdog.measuring_memory = true;
            memory->watchdog.memory_stale = false;
            measure_memory(memory, false);
        }
        if (disk && launcher->disk_inspections == 0) {
            launcher->disk_inspections++;
            disk->watchdog.measuring_disk = true;
            disk->watchdog.disk_stale = false;
            measure_disk(disk, false);
        }
    }
}

static void set_active(struct sandbox *sandbox, bool active)
{
    if (active && !sandbox->watchdog.active)
        LIST_INSERT_HEAD(&sandbox->launcher->active, sandbox, watchdog.active_link);
    else if (!active && sandbox->watchdog.active)
        LIST_REMOVE(sandbox, watchdog.active_link);
    sandbox->watchdog.active = active;
}

static void look_at(struct sandbox *sandbox, uint64_t now)
{
    struct watchdog_state *state = &sandbox->watchdog;
    if (state->memory_stale || state->measuring_memory || state->memory_suspect || has_used_cpu(state)) {
        enforce_cell_memory(sandbox);
        if (!state->measuring_memory)
            state->memory_stale = state->disk_stale = true;
    } else if (!state->disk_stale && !state->measuring_disk && now > state->memory_due_ms &&
               (!sandbox_is_in_cell(sandbox) || now > state->memory_due_ms + QUIET_CELL_MS)) {
        set_active(sandbox, false);
    }
}

static void sweep(struct launcher *launcher)
{
    struct sandbox *sandbox;
    TAILQ_FOREACH(sandbox, &launcher->watched, watchdog.link)
    {
        if (!sandbox->watchdog.active && has_used_cpu(&sandbox->watchdog))
            set_active(sandbox, true);
        freezer_check(sandbox);
    }
    points_relieve_host(launcher);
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
    for (struct sandbox *sandbox = LIST_FIRST(&launcher->active), *next; sandbox; sandbox = next) {
        next = LIST_NEXT(sandbox, watchdog.active_link);
        look_at(sandbox, now);
    }
    disk_reserve_tend(launcher);
    dispatch(launcher);
    if (!TAILQ_EMPTY(&launcher->watched))
        uv_timer_start(timer, on_tick, LIST_EMPTY(&launcher->active) ? SWEEP_MS : TICK_MS, 0);
}

void watchdog_wake(struct sandbox *sandbox)
{
    struct launcher *launcher = sandbox->launcher;
    if (!sandbox->watchdog.enrolled)
        return;
    sandbox->watchdog.memory_stale = sandbox->watchdog.disk_stale = true;
    if (LIST_EMPTY(&launcher->active) && !launcher->stopping)
        uv_timer_start(&launcher->watchdog_timer, on_tick, TICK_MS, 0);
    set_active(sandbox, true);
}

static void on_recounted(struct pool_job *job)
{
    struct inspection *inspection = inspection_of(job);
    struct sandbox *sandbox = inspection->sandbox;
    if (inspection->disk_bytes <= sandbox->disk_mb * MB)
        sandbox->watchdog.disk_limit.overruns = 0;
    sandbox->watchdog.disk_bytes = inspection->disk_bytes;
    inspection->done(inspection->context);
    inspection_free(inspection);
}

bool sandbox_recount_disk(struct sandbox *sandbox, void (*done)(void *context), void *context)
{
    if (sandbox->watchdog.disk_limit.overruns == 0)
        return false;
    struct inspection *inspection = inspection_new(sandbox);
    inspection->done = done;
    inspection->context = context;
    thread_pool_submit(sandbox->launcher->disk_threads, &inspection->job, inspect_disk, on_recounted);
    return true;
}

int watchdog_start(struct launcher *launcher, struct failure *failure)
{
    launcher->process_threads = thread_pool_new(launcher->loop, PROCESS_THREADS);
    if (launcher->process_threads)
        launcher->disk_threads = thread_pool_new(launcher->loop, DISK_THREADS);
    if (!launcher->disk_threads)
        return failure_set(failure, FAILURE_UNAVAILABLE, "cannot start the watchdog's threads: %s",
                           strerror(errno));
    TAILQ_INIT(&launcher->watched);
    uv_timer_init(launcher->loop, &launcher->watchdog_timer);
    launcher->watchdog_timer.data = launcher;
    launcher_hold(launcher);
    disk_reserve_start(launcher);
    return 0;
}

static void on_timer_closed(uv_handle_t *timer)
{
    launcher_release(timer->data);
}

void watchdog_stop(struct launcher *launcher)
{
    uv_close((uv_handle_t *)&launcher->watchdog_timer, on_timer_closed);
}

void watchdog_enroll(struct sandbox *sandbox)
{
    assert(!sandbox->watchdog.enrolled);
    uint64_t now = uv_now(sandbox->launcher->loop);
    sandbox->watchdog = (struct watchdog_state){
        .enrolled = true, .memory_due_ms = now + MEMORY_EVERY_MS, .disk_due_ms = now + DISK_EVERY_MS};
    TAILQ_INSERT_TAIL(&sandbox->launcher->watched, sandbox, watchdog.link);
    watchdog_wake(sandbox);
}

void watchdog_withdraw(struct sandbox *sandbox)
{
    if (sandbox->watchdog.enrolled)
        TAILQ_REMOVE(&sandbox->launcher->watched, sandbox, watchdog.link);
    set_active(sandbox, false);
    sandbox->watchdog.enrolled = false;
    sandbox->watchdog.checked = NULL;
    free(sandbox->watchdog.clock_pids);
    sandbox->watchdog.clock_pids = NULL;
    sandbox->watchdog.clock_count = -1;
}
