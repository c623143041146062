/*
 * Watches the workers' heartbeats. A worker is declared dead only after this gateway has seen the same beat
 * for a whole timeout, counting only time in which Redis was answering it promptly and would have taken a
 * heartbeat: an outage of Redis, or a stop of this process, starts the count again.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "gateway/hub/internal.h"
#include "kernelgate/json.h"
#include "kernelgate/log.h"
#include "kernelgate/memory.h"
#include "kernelgate/metrics.h"
#include "kernelgate/records.h"
#include "kernelgate/text.h"

enum {
    MAX_INTERVAL_MS = 1000,
    LOOKS_IN_TIMEOUT = 8,
    STALLED_MS = 2000,
    MIN_RECOVERY_MS = 3000
};

static struct metric ready_workers = {"kernelgate_workers_ready",
                                      "Workers that take sessions, as this gateway sees them."};
static struct metric cluster_sessions = {"kernelgate_cluster_sessions", "Live sessions on all workers."};
static struct metric dead_workers = {"kernelgate_workers_declared_dead_total",
                                     "Workers that this gateway declared dead."};

struct watched_worker {
    char run[HUB_ID_SIZE];
    int64_t beat;
    uint64_t silent_ms, seen_at_ms;
    /* After an outage: its beat must be seen once, and then seen to change, to show that its sessions are
     * back. */
    enum {
        WORKER_PRESENT,
        WORKER_UNSEEN,
        WORKER_AWAITED
    } presence;
};

static void look(struct hub *hub);

static void on_buried(void *context, json_t *result, const struct failure *failure)
{
    struct hub *hub = context;
    if (!json_object_get(result, "lost"))
        return;
    metric_add(&dead_workers, NULL, 1);
    bus_audit_lost(hub->bus, result);
}

static void declare_dead(struct hub *hub, const struct watched_worker *watched, const json_t *worker)
{
    log_write(LOG_LEVEL_WARNING, json_pack("{ss}", "worker", json_get_text(worker, "name")),
              "A worker has missed its heartbeat; its sessions are lost.");
    struct redis_command command = bus_script(hub->bus, "bury");
    redis_add_text(&command, watched->run);
    redis_add_integer(&command, watched->beat);
    redis_add_integer(&command, bus_setting_ms(hub->settings, "bus.paused_ttl_s"));
    bus_query(hub->bus, &command, on_buried, hub);
}

static void observe(struct hub *hub, const json_t *worker, uint64_t elapsed_ms)
{
    const char *run = json_get_text(worker, "run");
    int64_t beat = json_get_integer(worker, "beat", 0);
    uint64_t timeout_ms = (uint64_t)json_get_integer(worker, "timeout_ms", 0);
    struct watched_worker *watched = table_get(&hub->workers, run);
    if (!watched) {
        watched = memory_new(sizeof *watched);
        snprintf(watched->run, sizeof watched->run, "%s", run);
        watched->beat = -1;
        table_put(&hub->workers, run, watched);
    }
    if (watched->presence == WORKER_UNSEEN)
        watched->presence = WORKER_AWAITED;
    else if (beat != watched->beat && beat > 0)
        watched->presence = WORKER_PRESENT;
    bool is_unbroken = beat == watched->beat && elapsed_ms <= timeout_ms / 2 && !hub->refuses_beats;
    watched->silent_ms = is_unbroken ? watched->silent_ms + elapsed_ms : 0;
    watched->beat = beat;
    watched->seen_at_ms = uv_now(hub->loop);
    hub->watch_interval_ms = MIN(hub->watch_interval_ms, timeout_ms / LOOKS_IN_TIMEOUT);
    if (watched->silent_ms >= timeout_ms)
        declare_dead(hub, watched, worker);
}

struct roll_call {
    struct hub *hub;
    bool all_present;
};

static void call_roll(void *value, void *context)
{
    struct watched_worker *watched = value;
    struct roll_call *roll = context;
    if (watched->presence != WORKER_PRESENT && watch_is_recovering(roll->hub))
        roll->all_present = false;
    else if (watched->seen_at_ms != uv_now(roll->hub->loop))
        free(table_remove(&roll->hub->workers, watched->run));
}

static void take_list(struct hub *hub, const json_t *workers)
{
    uint64_t now_ms = uv_now(hub->loop), elapsed_ms = now_ms - hub->answered_at_ms;
    hub->answered_at_ms = now_ms;
    hub->watch_interval_ms = MAX_INTERVAL_MS;
    if (hub->recovering_until_ms == UINT64_MAX)
        hub->recovering_until_ms =
            now_ms +
            (uint64_t)MAX(MIN_RECOVERY_MS, bus_setting_ms(hub->settings, "worker.heartbeat_timeout_s") / 2);
    int64_t ready = 0, sessions = 0;
    size_t i;
    json_t *worker;
    json_array_foreach(workers, i, worker)
    {
        observe(hub, worker, elapsed_ms);
        ready += text_equal(json_get_text(worker, "state"), "ready");
        sessions += json_get_integer(worker, "sessions", 0);
    }
    hub->has_ready_worker = ready > 0;
    metric_set(&ready_workers, NULL, (double)ready);
    metric_set(&cluster_sessions, NULL, (double)sessions);

    struct roll_call roll = {hub, true};
    table_each(&hub->workers, call_roll, &roll);
    if (roll.all_present)
        hub->recovering_until_ms = 0;
}

static void on_look_due(uv_timer_t *timer)
{
    look(timer->data);
}

static void on_list(void *context, json_t *result, const struct failure *failure)
{
    struct hub *hub = context;
    hub->asking = false;
    if (hub->closing)
        return;
    if (failure) {
        hub->answered_at_ms = 0;
        hub->has_ready_worker = false;
    } else {
        take_list(hub, json_object_get(result, "workers"));
        follow_retry_all(hub);
    }
    if (!hub->closing)
        uv_timer_start(&hub->watch_timer, on_look_due, hub->ask_again ? 0 : hub->watch_interval_ms, 0);
}

static void on_writable(void *context, json_t *result, const struct failure *failure)
{
    ((struct hub *)context)->write_failure = failure ? *failure : (struct failure){0};
}

static void on_can_beat(void *context, json_t *result, const struct failure *failure)
{
    ((struct hub *)context)->refuses_beats = failure != NULL;
}

static void look(struct hub *hub)
{
    hub->ask_again = hub->asking;
    if (hub->asking || !bus_is_up(hub->bus))
        return;
    hub->asking = true;
    hub->asked_at_ms = uv_now(hub->loop);
    struct redis_command probe = bus_script(hub->bus, "writable");
    bus_query(hub->bus, &probe, on_writable, hub);
    /* A Redis that is out of memory still takes heartbeats. One that cannot save, or lacks replicas, does
     * not. */
    if (hub->write_failure.code || hub->refuses_beats) {
        probe = bus_script(hub->bus, "can_beat");
        bus_query(hub->bus, &probe, on_can_beat, hub);
    }
    struct redis_command command = bus_script(hub->bus, "workers");
    redis_add_text(&command, "");
    bus_query(hub->bus, &command, on_list, hub);
}

static void on_workers_changed(void *context, json_t *message)
{
    struct hub *hub = context;
    const char *gone = json_get_text(message, "gone");
    if (gone)
        free(table_remove(&hub->workers, gone));
    /* One that left by itself has answered or handed on every request that it took. */
    if (gone && json_get_flag(message, "died", false))
        route_abandon(hub, gone);
    look(hub);
}

static void mark_unseen(void *value, void *context)
{
    ((struct watched_worker *)value)->presence = WORKER_UNSEEN;
}

void watch_on_down(void *context)
{
    struct hub *hub = context;
    hub->answered_at_ms = 0;
    hub->has_ready_worker = false;
    hub->recovering_until_ms = UINT64_MAX;
    table_each(&hub->workers, mark_unseen, NULL);
    follow_doubt_all(hub);
}

bool watch_is_recovering(const struct hub *hub)
{
    return uv_now(hub->loop) < hub->recovering_until_ms;
}

void watch_start(struct hub *hub)
{
    hub->references++;
    hub->watch_interval_ms = MAX_INTERVAL_MS;
    uv_timer_init(hub->loop, &hub->watch_timer);
    hub->watch_timer.data = hub;
    signal_listen(hub->bus, "workers", on_workers_changed, hub);
}

static void on_timer_closed(uv_handle_t *timer)
{
    hub_release(timer->data);
}

void watch_stop(struct hub *hub)
{
    for (struct watched_worker *watched; (watched = table_first(&hub->workers));)
        free(table_remove(&hub->workers, watched->run));
    uv_close((uv_handle_t *)&hub->watch_timer, on_timer_closed);
}

int hub_check_ready(const struct hub *hub, struct failure *failure)
{
    if (!bus_is_up(hub->bus) || (hub->asking && uv_now(hub->loop) - hub->asked_at_ms > STALLED_MS))
        return failure_set(failure, FAILURE_UNAVAILABLE, "Redis is not answering.");
    if (hub->write_failure.code)
        return failure_set(failure, FAILURE_UNAVAILABLE, "%s", hub->write_failure.message);
    if (!hub->has_ready_worker)
        return failure_set(failure, FAILURE_UNAVAILABLE, "No worker is taking sessions.");
    return 0;
}
