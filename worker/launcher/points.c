/* Keeps track of a kernel's points, and has them give way when they hold too much or the host is short. */
#include "worker/launcher/points.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>

#include "kernelgate/host_memory.h"
#include "kernelgate/log.h"
#include "kernelgate/memory.h"
#include "kernelgate/metrics.h"
#include "worker/launcher/enforce.h"

enum {
    DYING_MS = 5000,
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

/*
 * A rewind can drop many points at once, and on a busy host they take a while to exit. They stay listed
 * meanwhile, or the session would be killed for their memory. A lone standby needs no such care.
 */
void process_set_points(struct process *kernel, const int *pids, size_t count, int standby)
{
    const struct kernel_points *before = &kernel->points;
    size_t dying_room = before->count > 1 || count > 1 ? MIN(before->count, PROCESS_MAX_POINTS) : 0;
    struct kernel_points points = {.list = memory_new((count + dying_room + 1) * sizeof *points.list),
                                   .inner_standby_pid = standby != kernel->inner_pid ? standby : 0};
    for (size_t i = 0; i < count; i++) {
        const struct kernel_point *known = points_find(before, pids[i]);
        if (pids[i] != kernel->inner_pid)
            points.list[points.count++] = (struct kernel_point){pids[i], known ? known->pid : 0};
    }
    uint64_t now_ms = uv_now(kernel->sandbox->launcher->loop);
    for (size_t i = 0; i < dying_room; i++) {
        struct kernel_point point = before->list[i];
        point.dropped_ms = point.dropped_ms ? point.dropped_ms : now_ms;
        if (point.inner_pid != kernel->inner_pid && !points_find(&points, point.inner_pid))
            points.list[points.count++] = point;
    }
    free(kernel->points.list);
    kernel->points = points;
    points_forget_dead(kernel);
}

void points_forget_dead(struct process *kernel)
{
    struct kernel_points *points = &kernel->points;
    uint64_t now_ms = uv_now(kernel->sandbox->launcher->loop);
    size_t kept = 0;
    for (size_t i = 0; i < points->count; i++)
        if (points->list[i].dropped_ms == 0 || now_ms < points->list[i].dropped_ms + DYING_MS)
            points->list[kept++] = points->list[i];
    points->count = kept;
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

/* A frozen sandbox's points could not exit. It is ended as a whole before the host is short enough to want
 * them. */
static bool tell_owner(const struct sandbox *sandbox, enum point_trouble trouble)
{
    struct process *kernel = sandbox->kernel;
    return sandbox->freezer.stage == FREEZER_RUNNING && kernel && kernel->running &&
           kernel->on_point_trouble && kernel->on_point_trouble(kernel->context, trouble);
}

/* Has Linux's out-of-memory killer take each new point first. False if one was not found. */
static bool note_points(struct process *kernel, const struct inspection *inspection)
{
    bool found_all = true;
    for (size_t i = 0; i < inspection->points.count; i++) {
        const struct kernel_point *seen = &inspection->points.list[i];
        struct kernel_point *point = points_find(&kernel->points, seen->inner_pid);
        if (point && seen->dropped_ms && seen->pid == 0)
            point->dropped_ms = point->dropped_ms ? 1 : 0; /* Long enough ago to be forgotten. */
        found_all &= !point || point->dropped_ms || seen->pid != 0;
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

static bool ask_all(struct launcher *launcher, enum point_trouble trouble)
{
    bool any = false;
    for (struct sandbox *sandbox = TAILQ_FIRST(&launcher->watched), *next; sandbox; sandbox = next) {
        next = TAILQ_NEXT(sandbox, watchdog.link);
        if (tell_owner(sandbox, trouble)) {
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
