/* Keeps track of a kernel's points, and has them give way when they hold too much or the host is short. */
#include "worker/launcher/points.h"

#include <signal.h>
#include <stdlib.h>

#include "kernelgate/host_memory.h"
#include "kernelgate/log.h"
#include "kernelgate/memory.h"
#include "kernelgate/metrics.h"
#include "worker/launcher/enforce.h"

enum {
    WEIGH_EVERY_MS = 250,
    WEIGHING_REST_FACTOR = 10,
};

static struct metric standbys_dropped = {"kernelgate_standbys_dropped_total",
                                         "Standbys ended because the host was short of memory."};
static struct metric points_given_up = {"kernelgate_points_gave_way_total",
                                        "Times that a session gave up points for lack of memory.", "of"};

struct kernel_point *points_find(const struct kernel_points *points, pid_t inner_pid)
{
    for (size_t i = 0; i < points->count; i++)
        if (points->list[i].inner_pid == inner_pid)
            return &points->list[i];
    return NULL;
}

void points_copy(struct kernel_points *copy, const struct kernel_points *points)
{
    free(copy->list);
    *copy = *points;
    copy->list = points->count
                     ? (struct kernel_point *)memory_copy(points->list, points->count * sizeof *points->list)
                     : NULL;
}

void process_watch_points(struct process *kernel, point_trouble_callback *callback)
{
    kernel->on_point_trouble = callback;
}

void process_set_points(struct process *kernel, const int *pids, size_t count, int standby)
{
    struct kernel_points points = {.list = count ? memory_new(count * sizeof *points.list) : NULL,
                                   .inner_standby_pid = standby != kernel->inner_pid ? standby : 0};
    for (size_t i = 0; i < count; i++) {
        const struct kernel_point *known = points_find(&kernel->points, pids[i]);
        if (pids[i] != kernel->inner_pid)
            points.list[points.count++] = known ? *known : (struct kernel_point){.inner_pid = pids[i]};
    }
    free(kernel->points.list);
    kernel->points = points;
}

bool process_has_point(struct process *kernel, int pid)
{
    return points_find(&kernel->points, pid) && process_find_relative(kernel, pid) != 0;
}

bool process_promote_point(struct process *kernel, int pid)
{
    pid_t host_pid =
        !kernel->running && points_find(&kernel->points, pid) ? process_find_relative(kernel, pid) : 0;
    if (host_pid == 0 || !process_adopt(kernel, host_pid, pid))
        return false;
    kernel->exit_told = false;
    kernel->cpu_due_ms = 0;
    kernel->cpu_read_at_ns = kernel->usage.cpu_ms = 0;
    kernel->sandbox->watchdog.standby_bytes = 0;
    proc_set_oom_score(host_pid, kernel->sandbox->launcher->kernel_oom_score);
    watchdog_wake(kernel->sandbox);
    return true;
}

static bool tell_owner(const struct sandbox *sandbox, enum point_trouble trouble)
{
    struct process *kernel = sandbox->kernel;
    return kernel && kernel->running && kernel->on_point_trouble &&
           kernel->on_point_trouble(kernel->context, trouble);
}

/* Has Linux's out-of-memory killer take each new point first. False if one was not found. */
static bool note_points(struct process *kernel, const struct inspection *inspection)
{
    bool found_all = true;
    for (size_t i = 0; i < inspection->points.count; i++) {
        const struct kernel_point *seen = &inspection->points.list[i];
        struct kernel_point *point = points_find(&kernel->points, seen->inner_pid);
        found_all &= !point || seen->pid != 0;
        if (point && seen->pid != 0 && point->pid != seen->pid) {
            point->pid = seen->pid;
            proc_set_oom_score(seen->pid, STANDBY_OOM_SCORE);
        }
    }
    return found_all;
}

void points_enforce(const struct inspection *inspection)
{
    struct sandbox *sandbox = inspection->sandbox;
    struct watchdog_state *state = &sandbox->watchdog;
    if (!inspection_is_current(inspection) || !sandbox->kernel)
        return;
    state->standby_bytes = inspection->standby_bytes;
    if (!note_points(sandbox->kernel, inspection))
        tell_owner(sandbox, POINT_MISSING);
    if (inspection->is_check)
        return;
    /* It looks again until they have been weighed as they now are, even if the sandbox has gone quiet. */
    state->memory_stale |= inspection->points_unweighed;
    if (inspection->weighing_ms < 0)
        return;
    if (inspection->points_bytes > sandbox->memory_mb * MB && tell_owner(sandbox, POINTS_OVER_LIMIT)) {
        metric_add(&points_given_up, "session", 1);
        state->memory_stale = true;
    } else {
        state->points_due_ms = uv_now(sandbox->launcher->loop) + WEIGH_EVERY_MS +
                               (uint64_t)inspection->weighing_ms * WEIGHING_REST_FACTOR;
    }
}

/* A frozen sandbox's points could not exit, and it is ended as a whole before memory is this short. */
static bool ask_all(struct launcher *launcher, enum point_trouble trouble)
{
    bool any = false;
    for (struct sandbox *sandbox = TAILQ_FIRST(&launcher->watched), *next; sandbox; sandbox = next) {
        next = TAILQ_NEXT(sandbox, watchdog.link);
        if (sandbox->freezer.stage == FREEZER_RUNNING && tell_owner(sandbox, trouble)) {
            metric_add(&points_given_up, "host", 1);
            any = true;
        }
    }
    return any;
}

static void drop_largest_standby(struct launcher *launcher)
{
    struct sandbox *sandbox, *largest = NULL;
    TAILQ_FOREACH(sandbox, &launcher->watched, watchdog.link)
    {
        if (sandbox->watchdog.standby_bytes > (largest ? largest->watchdog.standby_bytes : 0))
            largest = sandbox;
    }
    if (!largest)
        return;
    largest->watchdog.standby_bytes = 0;
    const struct process *kernel = largest->kernel;
    pid_t pid =
        kernel && kernel->running ? process_find_relative(kernel, kernel->points.inner_standby_pid) : 0;
    if (pid != 0 && kill(pid, SIGKILL) == 0) {
        metric_add(&standbys_dropped, NULL, 1);
        log_warning("ended a standby, because the host is short of memory");
    }
}

void points_relieve_host(struct launcher *launcher)
{
    if (host_available_bytes() < settings_integer(launcher->settings, "sandbox.host_reserve_mb") * MB &&
        !ask_all(launcher, POINTS_HOST_SHORT) && !copy_end_largest(launcher) &&
        !ask_all(launcher, POINTS_HOST_STILL_SHORT))
        drop_largest_standby(launcher);
}
