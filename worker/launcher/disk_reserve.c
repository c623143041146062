/*
 * Keeps one user from filling the disk for all.
 *
 * Code can fill a disk between two looks, so the reserve is a real file, which nobody else can write over.
 * When the disk is full, the sandboxes that are at work are measured, the user who has lately written the
 * most is stopped, and only then is a part of the reserve given up for the others. It is taken back once
 * there is room again.
 */
#include "worker/launcher/enforce.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "kernelgate/disk.h"
#include "kernelgate/log.h"
#include "kernelgate/memory.h"
#include "kernelgate/metrics.h"
#include "kernelgate/text.h"

enum {
    RESERVE_MARGINS = 4, /* The reserve's size. It is given up one margin at a time. */
    SPARE_MARGINS = 2,   /* The reserve grows only while this much stays free. */
    MAX_STOPS = 2,       /* For each user, or one could use up the whole reserve. */
    LATELY_MS = 5000,
    MEASURING_PATIENCE_MS = 2000,
    REST_MS = 1000
};

static struct metric stopped_metric = {"kernelgate_disk_writers_stopped_total",
                                       "Times that a user was stopped for filling the worker's disk."};
static struct metric reserve_gauge = {"kernelgate_disk_reserve_bytes", "What the worker holds of its disk."};

static bool is_full(struct disk_room room)
{
    return room.free_bytes < room.margin_bytes / 2;
}

static int64_t affordable_bytes(const struct disk_reserve *reserve, struct disk_room room)
{
    if (room.margin_bytes == 0)
        return 0;
    int64_t margins = (reserve->bytes + room.free_bytes) / room.margin_bytes - SPARE_MARGINS;
    return MAX(0, MIN(margins, RESERVE_MARGINS)) * room.margin_bytes;
}

static bool is_short(const struct disk_reserve *reserve)
{
    struct disk_room room = disk_room_of(reserve->fd);
    return affordable_bytes(reserve, room) < RESERVE_MARGINS * room.margin_bytes;
}

static void resize(struct pool_job *job)
{
    struct disk_reserve *reserve = CONTAINER_OF(job, struct disk_reserve, job);
    if (reserve->wanted_bytes > reserve->bytes && fallocate(reserve->fd, 0, 0, reserve->wanted_bytes) != 0)
        reserve->wanted_bytes = reserve->bytes;
    /* This also frees what a failed fallocate took. */
    if (ftruncate(reserve->fd, reserve->wanted_bytes) != 0)
        reserve->wanted_bytes = reserve->bytes;
}

static void on_resized(struct pool_job *job)
{
    struct launcher *launcher = CONTAINER_OF(job, struct launcher, reserve.job);
    struct disk_reserve *reserve = &launcher->reserve;
    if (reserve->wanted_bytes < reserve->bytes)
        log_warning("the disk is full: gave up a part of the reserve, of which %lld MB are left",
                    (long long)(reserve->wanted_bytes / MB));
    if (reserve->wanted_bytes == reserve->bytes)
        reserve->next_look_ms = uv_now(launcher->loop) + REST_MS;
    reserve->bytes = reserve->wanted_bytes;
    reserve->stage = RESERVE_WATCHING;
    metric_set(&reserve_gauge, NULL, (double)reserve->bytes);
    launcher_release(launcher);
}

static void start_resize(struct launcher *launcher, int64_t bytes)
{
    struct disk_reserve *reserve = &launcher->reserve;
    reserve->stage = RESERVE_RESIZING;
    reserve->wanted_bytes = bytes;
    launcher_hold(launcher);
    thread_pool_submit(launcher->process_threads, &reserve->job, resize, on_resized);
}

int disk_reserve_open(struct launcher *launcher, struct failure *failure)
{
    struct disk_reserve *reserve = &launcher->reserve;
    char *path = text_format("%s/reserve-XXXXXX", launcher->root);
    reserve->fd = mkostemp(path, O_CLOEXEC);
    int error = reserve->fd < 0 || unlink(path) != 0 ? errno : 0;
    free(path);
    if (error != 0)
        return failure_set(failure, FAILURE_UNAVAILABLE, "cannot make a file in %s: %s", launcher->root,
                           strerror(error));
    return 0;
}

void disk_reserve_start(struct launcher *launcher)
{
    start_resize(launcher, affordable_bytes(&launcher->reserve, disk_room_of(launcher->reserve.fd)));
}

void disk_reserve_note(const struct inspection *inspection)
{
    struct disk_use *use = &inspection->sandbox->watchdog.disk_use;
    uint64_t now = uv_now(inspection->sandbox->launcher->loop);
    if (inspection->began_ms < use->measured_at_ms)
        return;
    /* In a shortage, writing a little at a time adds up. */
    if (now > use->grew_at_ms + LATELY_MS && !inspection->sandbox->launcher->reserve.in_shortage)
        use->taken_bytes = 0;
    if (inspection->stored_bytes > use->bytes)
        use->grew_at_ms = now;
    use->taken_bytes = MAX(0, use->taken_bytes + inspection->stored_bytes - use->bytes);
    use->bytes = inspection->stored_bytes;
    use->measured_at_ms = inspection->began_ms;
}

/* Whether each active sandbox was measured since the disk filled. Those that were not become due at once. */
static bool all_are_measured(struct launcher *launcher)
{
    bool measured = true;
    struct sandbox *sandbox;
    LIST_FOREACH(sandbox, &launcher->active, watchdog.active_link)
    {
        if (sandbox->watchdog.disk_use.measured_at_ms < launcher->reserve.full_at_ms) {
            sandbox->watchdog.disk_stale = true;
            sandbox->watchdog.disk_due_ms = 0;
            measured = false;
        }
    }
    return measured;
}

static int64_t taken_lately(const struct sandbox *sandbox)
{
    const struct disk_use *use = &sandbox->watchdog.disk_use;
    return use->grew_at_ms + LATELY_MS >= sandbox->launcher->reserve.full_at_ms ? use->taken_bytes : 0;
}

struct user_total {
    int64_t taken_bytes;
    int stops;
};

static struct user_total add_up(const struct launcher *launcher, const char *user)
{
    struct user_total total = {0};
    const struct sandbox *sandbox;
    TAILQ_FOREACH(sandbox, &launcher->watched, watchdog.link)
    {
        if (text_equal(sandbox->user, user)) {
            total.taken_bytes += taken_lately(sandbox);
            total.stops += sandbox->watchdog.disk_use.stops;
        }
    }
    return total;
}

/*
 * The sandbox that took the most, of the user who took the most. Someone who took less than a margin only
 * happened to write last, and is what the reserve is for; so this may be NULL.
 */
static struct sandbox *find_heaviest_writer(const struct launcher *launcher, struct disk_room room)
{
    struct sandbox *sandbox, *heaviest = NULL;
    int64_t most = 0;
    TAILQ_FOREACH(sandbox, &launcher->watched, watchdog.link)
    {
        if (taken_lately(sandbox) == 0)
            continue;
        struct user_total total = add_up(launcher, sandbox->user);
        if (total.taken_bytes <= (total.stops > 0 ? room.small_bytes : room.margin_bytes))
            continue;
        if (!heaviest || total.taken_bytes > most ||
            (total.taken_bytes == most && taken_lately(sandbox) > taken_lately(heaviest))) {
            heaviest = sandbox;
            most = total.taken_bytes;
        }
    }
    return heaviest;
}

static void stop_writers(struct launcher *launcher, struct disk_room room)
{
    struct sandbox *sandbox, *heaviest = find_heaviest_writer(launcher, room);
    int64_t heavy_bytes = heaviest ? taken_lately(heaviest) / 4 : 0;
    struct failure failure;
    TAILQ_FOREACH(sandbox, &launcher->watched, watchdog.link)
    {
        struct disk_use *use = &sandbox->watchdog.disk_use;
        /* An installer writes to the shared cache, which no inspection measures. */
        if (sandbox->target || sandbox->holds_cache) {
            failure_set(&failure, FAILURE_TOO_LARGE, "the worker's disk is full");
        } else if (heaviest && text_equal(sandbox->user, heaviest->user) &&
                   taken_lately(sandbox) > heavy_bytes) {
            failure_set(&failure, FAILURE_TOO_LARGE,
                        "the worker's disk is full, and this session was writing the most (it holds %lld MB)",
                        (long long)(use->bytes / MB));
            use->taken_bytes = 0;
        } else {
            continue;
        }
        failure_hint(&failure, "Delete some files, or ask the operator for a larger disk.");
        /* An idle kernel is spared the first time, since an upload or a command may be the cause. */
        if (!sandbox->watchdog.purging)
            sandbox_purge(sandbox, &failure, sandbox_is_in_cell(sandbox) || use->stops > 0);
    }
    if (!heaviest)
        return;
    heaviest->watchdog.disk_use.stops++;
    metric_add(&stopped_metric, NULL, 1);
    log_warning("the disk is full: stopped %s, who was writing the most", heaviest->user);
}

static bool is_any_purging(const struct launcher *launcher)
{
    const struct sandbox *sandbox;
    TAILQ_FOREACH(sandbox, &launcher->watched, watchdog.link)
    if (sandbox->watchdog.purging)
        return true;
    return false;
}

static void end_shortage(struct launcher *launcher)
{
    struct sandbox *sandbox;
    TAILQ_FOREACH(sandbox, &launcher->watched, watchdog.link)
    sandbox->watchdog.disk_use.stops = 0;
    launcher->reserve.in_shortage = false;
}

void disk_reserve_tend(struct launcher *launcher)
{
    struct disk_reserve *reserve = &launcher->reserve;
    uint64_t now = uv_now(launcher->loop);
    if (reserve->stage == RESERVE_RESIZING || now < reserve->next_look_ms)
        return;
    struct disk_room room = disk_room_of(reserve->fd);
    if (!is_full(room)) {
        reserve->stage = RESERVE_WATCHING;
        if (reserve->in_shortage && !is_short(reserve))
            end_shortage(launcher);
        if (affordable_bytes(reserve, room) > reserve->bytes)
            start_resize(launcher, affordable_bytes(reserve, room));
    } else if (reserve->stage == RESERVE_WATCHING) {
        reserve->stage = RESERVE_MEASURING;
        reserve->full_at_ms = now;
        launcher->next_sweep_ms = now; /* The writer may be in a sandbox that was quiet until now. */
    } else if (reserve->stage == RESERVE_MEASURING) {
        if (all_are_measured(launcher) || now > reserve->full_at_ms + MEASURING_PATIENCE_MS) {
            stop_writers(launcher, room);
            reserve->in_shortage = true;
            reserve->stage = RESERVE_STOPPING;
        }
    } else if (!is_any_purging(launcher)) {
        start_resize(launcher, MAX(0, reserve->bytes - room.margin_bytes));
    }
}

int sandbox_check_disk_stops(const struct sandbox *asker, struct failure *failure)
{
    const struct launcher *launcher = asker->launcher;
    if (!launcher->reserve.in_shortage)
        return 0;
    int stops = add_up(launcher, asker->user).stops;
    if (stops < MAX_STOPS || !is_short(&launcher->reserve))
        return 0;
    failure_set(failure, FAILURE_TOO_LARGE,
                "your sessions have filled the worker's disk %d times; they run no code and take no uploads "
                "until there is room again",
                stops);
    return failure_hint(failure,
                        "Use DELETE /v1/sessions/SESSION/files/PATH, or close the session that filled it.");
}

int disk_reserve_check_install(const struct launcher *launcher, struct failure *failure)
{
    struct disk_room room = disk_room_of(launcher->reserve.fd);
    if (room.free_bytes >= SPARE_MARGINS * room.margin_bytes)
        return 0;
    failure_set(failure, FAILURE_TOO_LARGE, "cannot install: the worker's disk is full");
    return failure_hint(failure, "Delete some files, or ask the operator for a larger disk.");
}
