/*
 * Looks at the workers' heartbeats, a few times in each timeout, and declares dead those that liveness.h says
 * are. The same looks tell whether the cluster is ready, and when an outage of Redis is over.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "gateway/hub/internal.h"
#include "gateway/hub/liveness.h"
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
    struct liveness liveness;
    uint64_t seen_at_ms;
};

static void look(struct hub *hub);

static void on_declared_dead(void *context, json_t *result, const struct failure *failure)
{
    if (json_object_get(result, "lost"))
        metric_add(&dead_workers, NULL, 1);
}

static void observe(struct hub *hub, const json_t *worker, uint64_t elapsed_ms)
{
    const char *run = json_get_text(worker, "run");
    int64_t beat = json_get_integer(worker, "beat", 0);
    uint64_t timeout_ms = (uint64_t)json_get_integer(worker, "timeout_ms", 0);
    struct watched_worker *watched = table_get(&hub->heartbeats.workers, run);
    if (!watched) {
        watched = memory_new(sizeof *watched);
        snprintf(watched->run, sizeof watched->run, "%s", run);
        watched->liveness = LIVENESS_NEW;
        table_put(&hub->heartbeats.workers, run, watched);
    }
    watched->seen_at_ms = uv_now(hub->loop);
    hub->heartbeats.interval_ms = MIN(hub->heartbeats.interval_ms, timeout_ms / LOOKS_IN_TIMEOUT);
    struct liveness_look seen = {beat, timeout_ms, elapsed_ms, hub->heartbeats.refuses_beats};
    if (!liveness_observe(&watched->liveness, seen))
        return;
    log_write(LOG_LEVEL_WARNING, json_pack("{ss}", "worker", json_get_text(worker, "name")),
              "A worker has missed its heartbeat; its sessions are lost.");
    bus_declare_dead(hub->bus, run, beat, on_declared_dead, NULL);
}

struct presence_check {
    struct hub *hub;
    bool all_present;
};

/* Forgets a worker that Redis no longer lists, unless it may still come back after an outage. */
static void check_presence(void *value, void *context)
{
    struct watched_worker *watched = value;
    struct presence_check *check = context;
    if (watched->liveness.presence != LIVENESS_PRESENT && heartbeats_expect_sessions(check->hub))
        check->all_present = false;
    else if (watched->seen_at_ms != uv_now(check->hub->loop))
        free(table_remove(&check->hub->heartbeats.workers, watched->run));
}

static void take_list(struct hub *hub, const json_t *workers)
{
    uint64_t now_ms = uv_now(hub->loop), elapsed_ms = now_ms - hub->heartbeats.answered_at_ms;
    hub->heartbeats.answered_at_ms = now_ms;
    hub->heartbeats.interval_ms = MAX_INTERVAL_MS;
    /* The wait for workers counts from when Redis is back, which is now. */
    if (hub->heartbeats.awaited_until_ms == UINT64_MAX)
        hub->heartbeats.awaited_until_ms =
            now_ms +
            (uint64_t)MAX(MIN_RECOVERY_MS, bus_setting_ms(hub->settings, "worker.heartbeat_timeout_s") / 2);
    int64_t ready = 0, sessions = 0;
    size_t known = table_size(&hub->heartbeats.workers);
    size_t i;
    json_t *worker;
    json_array_foreach(workers, i, worker)
    {
        observe(hub, worker, elapsed_ms);
        ready += text_equal(json_get_text(worker, "state"), "ready");
        sessions += json_get_integer(worker, "sessions", 0);
    }
    if (table_size(&hub->heartbeats.workers) > known)
        notify_check_workers(hub);
    hub->heartbeats.has_ready_worker = ready > 0;
    metric_set(&ready_workers, NULL, (double)ready);
    metric_set(&cluster_sessions, NULL, (double)sessions);

    struct presence_check check = {hub, true};
    table_each(&hub->heartbeats.workers, check_presence, &check);
    if (check.all_present)
        hub->heartbeats.awaited_until_ms = 0;
}

static void on_look_due(uv_timer_t *timer)
{
    look(timer->data);
}

static void on_list(void *context, json_t *result, const struct failure *failure)
{
    struct hub *hub = context;
    hub->heartbeats.awaits_redis = false;
    if (hub->closing)
        return;
    if (failure) {
        hub->heartbeats.answered_at_ms = 0;
        hub->heartbeats.has_ready_worker = false;
    } else {
        take_list(hub, json_object_get(result, "workers"));
        follow_retry_all(hub);
    }
    if (!hub->closing)
        uv_timer_start(&hub->heartbeats.timer, on_look_due,
                       hub->heartbeats.ask_again ? 0 : hub->heartbeats.interval_ms, 0);
}

static void on_writable(void *context, json_t *result, const struct failure *failure)
{
    ((struct hub *)context)->heartbeats.write_failure = failure ? *failure : (struct failure){0};
}

static void on_can_beat(void *context, json_t *result, const struct failure *failure)
{
    ((struct hub *)context)->heartbeats.refuses_beats = failure != NULL;
}

static void look(struct hub *hub)
{
    hub->heartbeats.ask_again = hub->heartbeats.awaits_redis;
    if (hub->heartbeats.awaits_redis || !bus_is_up(hub->bus))
        return;
    hub->heartbeats.awaits_redis = true;
    hub->heartbeats.asked_at_ms = uv_now(hub->loop);
    bus_probe_writes(hub->bus, on_writable, hub);
    /* A Redis that is out of memory still takes heartbeats. One that cannot save, or lacks replicas, does
     * not. */
    if (hub->heartbeats.write_failure.code || hub->heartbeats.refuses_beats)
        bus_probe_heartbeats(hub->bus, on_can_beat, hub);
    bus_list_workers(hub->bus, BUS_EXTRA_NONE, on_list, hub);
}

static void on_workers_changed(void *context, json_t *message)
{
    struct hub *hub = context;
    const char *gone = json_get_text(message, "gone");
    if (gone) {
        free(table_remove(&hub->heartbeats.workers, gone));
        programs_note_worker_gone(hub, gone);
    }
    /* Fail only a dead worker's requests. One that stopped in order has answered or passed on them all. */
    if (gone && json_get_flag(message, "died", false))
        route_abandon(hub, gone);
    look(hub);
}

static void mark_unseen(void *value, void *context)
{
    liveness_note_outage(&((struct watched_worker *)value)->liveness);
}

void heartbeats_note_outage(struct hub *hub)
{
    hub->heartbeats.answered_at_ms = 0;
    hub->heartbeats.has_ready_worker = false;
    hub->heartbeats.awaited_until_ms = UINT64_MAX;
    table_each(&hub->heartbeats.workers, mark_unseen, NULL);
}

bool heartbeats_expect_sessions(const struct hub *hub)
{
    return uv_now(hub->loop) < hub->heartbeats.awaited_until_ms;
}

void heartbeats_start(struct hub *hub)
{
    hub->references++;
    hub->heartbeats.interval_ms = MAX_INTERVAL_MS;
    uv_timer_init(hub->loop, &hub->heartbeats.timer);
    hub->heartbeats.timer.data = hub;
    signal_listen(hub->bus, "workers", on_workers_changed, hub);
}

static void on_timer_closed(uv_handle_t *timer)
{
    hub_release(timer->data);
}

void heartbeats_stop(struct hub *hub)
{
    for (struct watched_worker *watched; (watched = table_first(&hub->heartbeats.workers));)
        free(table_remove(&hub->heartbeats.workers, watched->run));
    uv_close((uv_handle_t *)&hub->heartbeats.timer, on_timer_closed);
}

int hub_check_ready(const struct hub *hub, struct failure *failure)
{
    if (!bus_is_up(hub->bus) ||
        (hub->heartbeats.awaits_redis && uv_now(hub->loop) - hub->heartbeats.asked_at_ms > STALLED_MS))
        return failure_set(failure, FAILURE_UNAVAILABLE, "Redis is not answering.");
    if (hub->heartbeats.write_failure.code)
        return failure_set(failure, FAILURE_UNAVAILABLE, "%s", hub->heartbeats.write_failure.message);
    if (!hub->heartbeats.has_ready_worker)
        return failure_set(failure, FAILURE_UNAVAILABLE, "No worker is taking sessions.");
    return 0;
}
