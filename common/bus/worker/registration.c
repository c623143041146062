/*
 * A worker's run: it registers on each connection, restores its sessions' records, and beats. Told that it
 * was declared dead, it gives up every session and begins a new run.
 */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "common/bus/internal.h"
#include "common/bus/worker/worker.h"
#include "kernelgate/clock.h"
#include "kernelgate/crypto.h"
#include "kernelgate/host_memory.h"
#include "kernelgate/json.h"
#include "kernelgate/log.h"
#include "kernelgate/memory.h"
#include "kernelgate/metrics.h"
#include "kernelgate/stream_carrier.h"
#include "kernelgate/text.h"

enum {
    MAX_BEAT_MS = 1000,
    BEATS_IN_TIMEOUT = 5,
    CLOSE_MS = 5000,
    CLOSE_POLL_MS = 2
};

/* What lua/programs.lua wakes a worker with. */
#define TICKETS_WAIT "programs"

static struct metric unstored_bytes = {"kernelgate_bus_unstored_bytes",
                                       "Events that wait to be stored in Redis."};
static struct metric log_bytes = {"kernelgate_bus_log_bytes",
                                  "What Redis holds of the logs of this worker's sessions."};

static void on_beat_answered(void *context, json_t *result, const struct failure *failure)
{
    struct bus_worker *worker = context;
    worker->beating = false;
    if (failure || worker->closing)
        return;
    if (json_get_flag(result, "missing", false)) {
        worker_register(worker);
        return;
    }
    if (worker->handlers.on_checkpoint_format)
        worker->handlers.on_checkpoint_format(worker->context,
                                              (int)json_get_integer(result, "checkpoint_format", 1));
    if (!worker->was_ready) {
        worker->was_ready = true;
        worker->handlers.on_ready(worker->context);
    }
    size_t i;
    json_t *discard;
    json_array_foreach(json_object_get(result, "discards"), i, discard)
    {
        worker->handlers.on_discard(worker->context, json_get_text(discard, "incarnation"),
                                    json_object_get(discard, "checkpoint"));
    }
    if (json_get_flag(result, "drain", false) && !worker->draining) {
        worker->draining = true;
        worker->handlers.on_drain(worker->context);
    }
}

static void look_for_tickets(struct bus_worker *worker)
{
    if (!worker->closing && worker->handlers.on_tickets)
        worker->handlers.on_tickets(worker->context);
}

void worker_beat(struct bus_worker *worker)
{
    if (!worker->registered || worker->leaving)
        return;
    metric_set(&unstored_bytes, NULL, (double)worker->unstored_bytes);
    metric_set(&log_bytes, NULL, (double)worker->budget.bytes);
    json_t *metrics = metrics_snapshot();
    struct redis_command command = bus_script(worker->bus, "beat");
    redis_add_text(&command, worker->run);
    redis_add_integer(&command, ++worker->beat_count);
    redis_add_integer(&command, host_available_bytes() / 1000000);
    redis_add_integer(&command, worker->draining);
    redis_add_json(&command, metrics);
    redis_add_text(&command, worker->last_read);
    redis_add_integer(&command, worker->has_news);
    worker->beating = true;
    worker->has_news = false;
    worker->untrimmed_bytes = 0;
    bus_call_json(worker->bus, &command, on_beat_answered, worker);
    json_decref(metrics);
    frozen_check(worker);
    look_for_tickets(worker);
}

static void on_direct_message(void *context, const char *data, size_t size)
{
    struct bus_worker *worker = context;
    if (!data) {
        worker->listening = true;
        worker_register(worker);
    } else if (size == 0) {
        worker_beat(worker);
    } else if (size == strlen(TICKETS_WAIT) && memcmp(data, TICKETS_WAIT, size) == 0) {
        look_for_tickets(worker);
    } else {
        inbox_take_direct(worker, data, size);
    }
}

static void begin_run(struct bus_worker *worker)
{
    crypto_random_hex(worker->run, sizeof worker->run);
    snprintf(worker->last_read, sizeof worker->last_read, "0-1");
    worker->listening = false;
    bus_subscribe(worker->bus, "direct", worker->run, on_direct_message, worker);
}

static void fence(void *session, void *context)
{
    owned_session_end(session, true);
}

static void restore(void *session, void *context)
{
    owned_session_restore(session);
}

static void on_registered(void *context, json_t *result, const struct failure *failure)
{
    struct bus_worker *worker = context;
    worker->registering = false;
    if (failure || worker->leaving)
        return;
    if (json_get_flag(result, "dead", false)) {
        log_warning("This worker was declared dead while it was out of reach; it ends its %zu sessions and "
                    "joins anew.",
                    table_size(&worker->sessions));
        table_each(&worker->sessions, fence, NULL);
        bus_unsubscribe(worker->bus, "direct", worker->run);
        begin_run(worker);
        /* Reconnect too, or the blocking read of the old inbox would hold up that of the new one. */
        bus_reconnect(worker->bus, FAILURE_UNAVAILABLE, "Connecting to Redis anew.");
        return;
    }
    if (json_get_flag(result, "has_twin", false))
        log_warning("Another worker is also named %s: give each its own --name.", worker->name);
    worker->registered = worker->has_news = true;
    table_each(&worker->sessions, restore, NULL);
    if (!worker->closing && worker->handlers.on_joined)
        worker->handlers.on_joined(worker->context);
    /* Gateways take this beat as the sign that the sessions are all back, so it follows them. */
    worker_beat(worker);
    inbox_read(worker);
}

static void add_session_id(void *value, void *context)
{
    redis_add_text(context, ((struct owned_session *)value)->id);
}

void worker_register(struct bus_worker *worker)
{
    worker->registered = false;
    if (worker->registering || !worker->listening || worker->leaving)
        return;
    struct redis_command command = bus_script(worker->bus, "register");
    redis_add_text(&command, worker->run);
    redis_add_text(&command, worker->name);
    redis_add_integer(&command, settings_integer(worker->settings, "worker.max_sessions"));
    redis_add_integer(&command, bus_setting_ms(worker->settings, "worker.heartbeat_timeout_s"));
    redis_add_integer(&command, worker->started_at);
    redis_add_json(&command, worker->info);
    redis_add_integer(&command, worker->draining);
    redis_add_integer(&command, !worker->was_ready);
    redis_add_text(&command, worker->last_read);
    redis_add_integer(&command, bus_setting_ms(worker->settings, "bus.paused_ttl_s"));
    table_each(&worker->sessions, add_session_id, &command);
    worker->registering = true;
    bus_call_auditing_lost(worker->bus, &command, on_registered, worker);
}

static void on_heartbeat(uv_timer_t *timer)
{
    struct bus_worker *worker = timer->data;
    if (!worker->registered) {
        worker_register(worker);
    } else if (!worker->beating) {
        worker_beat(worker);
        requests_reassure(worker);
        inbox_read(worker);
    }
}

static void on_down(void *context)
{
    struct bus_worker *worker = context;
    worker->registered = worker->listening = false;
    stream_carrier_on_down(worker->streams);
}

void worker_release(struct bus_worker *worker)
{
    if (--worker->references > 0)
        return;
    table_free(&worker->sessions);
    frozen_free_all(worker);
    json_decref(worker->info);
    free(worker->name);
    free(worker);
}

static void on_bus_freed(void *context)
{
    struct bus_worker *worker = context;
    if (worker->on_closed)
        worker->on_closed(worker->context);
    worker_release(worker);
}

static void on_turn_ending(uv_prepare_t *flusher)
{
    batches_flush(flusher->data);
}

static char *choose_name(const struct settings *settings)
{
    char host[HOST_NAME_MAX + 1] = "worker";
    gethostname(host, sizeof host - 1);
    return text_copy(settings_text(settings, "worker.name")[0] ? settings_text(settings, "worker.name")
                                                               : host);
}

struct bus_worker *bus_worker_open(uv_loop_t *loop, const struct settings *settings, json_t *info,
                                   const struct bus_worker_handlers *handlers, void *context,
                                   struct failure *failure)
{
    struct bus *bus = bus_open(loop, settings, failure);
    if (!bus)
        return NULL;
    struct bus_worker *worker = memory_new(sizeof *worker);
    *worker = (struct bus_worker){.bus = bus,
                                  .loop = loop,
                                  .settings = settings,
                                  .handlers = *handlers,
                                  .context = context,
                                  .name = choose_name(settings),
                                  .info = json_incref(info),
                                  .started_at = clock_unix_ms(),
                                  .references = 5};
    TAILQ_INIT(&worker->requests);
    TAILQ_INIT(&worker->dirty);
    TAILQ_INIT(&worker->lingering);
    log_budget_init(&worker->budget, (size_t)(settings_number(settings, "bus.worker_log_mb") * 1e6));
    bus_observe(bus,
                (struct bus_observer){
                    .on_down = on_down, .on_freed = on_bus_freed, .context = worker, .reads_inbox = true});

    uv_timer_init(loop, &worker->heartbeat);
    uv_timer_init(loop, &worker->flush_retry);
    uv_timer_init(loop, &worker->linger);
    uv_prepare_init(loop, &worker->flusher);
    worker->heartbeat.data = worker->flush_retry.data = worker->linger.data = worker->flusher.data = worker;
    int64_t timeout_ms = MIN(bus_setting_ms(settings, "worker.heartbeat_timeout_s"),
                             bus_setting_ms(settings, "bus.request_timeout_s"));
    uint64_t beat_ms = (uint64_t)MIN(MAX_BEAT_MS, timeout_ms / BEATS_IN_TIMEOUT);
    uv_timer_start(&worker->heartbeat, on_heartbeat, beat_ms, beat_ms);
    uv_prepare_start(&worker->flusher, on_turn_ending);
    worker->streams = stream_carrier_open(loop, bus, settings);
    begin_run(worker);
    return worker;
}

struct bus *bus_worker_bus(struct bus_worker *worker)
{
    return worker->bus;
}

struct stream_carrier *bus_worker_streams(struct bus_worker *worker)
{
    return worker->streams;
}

const char *bus_worker_name(const struct bus_worker *worker)
{
    return worker->name;
}

void bus_worker_drain(struct bus_worker *worker)
{
    worker->draining = worker->has_news = true;
    worker_beat(worker);
}

static void on_handle_closed(uv_handle_t *handle)
{
    worker_release(handle->data);
}

static void finish_closing(struct bus_worker *worker)
{
    if (worker->closed)
        return;
    worker->closed = worker->leaving = true;
    worker->registered = false;
    table_each(&worker->sessions, fence, NULL);
    uv_close((uv_handle_t *)&worker->heartbeat, on_handle_closed);
    uv_close((uv_handle_t *)&worker->flush_retry, on_handle_closed);
    uv_close((uv_handle_t *)&worker->linger, on_handle_closed);
    uv_close((uv_handle_t *)&worker->flusher, on_handle_closed);
    stream_carrier_close(worker->streams);
    bus_close(worker->bus);
}

static void on_left(void *context, json_t *result, const struct failure *failure)
{
    finish_closing(context);
}

static void on_closing_tick(uv_timer_t *timer)
{
    struct bus_worker *worker = timer->data;
    bool is_stored = TAILQ_EMPTY(&worker->dirty) && TAILQ_EMPTY(&worker->lingering) && worker->batches == 0;
    if (uv_now(worker->loop) >= worker->close_by_ms || (is_stored && !bus_is_up(worker->bus))) {
        finish_closing(worker);
    } else if (is_stored && journal_is_flushed(worker->bus) && !worker->leaving) {
        worker->leaving = true;
        struct redis_command command = bus_script(worker->bus, "bury");
        redis_add_text(&command, worker->run);
        redis_add_text(&command, "");
        redis_add_integer(&command, bus_setting_ms(worker->settings, "bus.paused_ttl_s"));
        bus_call_auditing_lost(worker->bus, &command, on_left, worker);
    }
}

void bus_worker_close(struct bus_worker *worker, void (*on_closed)(void *context))
{
    worker->closing = true;
    worker->on_closed = on_closed;
    worker->close_by_ms = uv_now(worker->loop) + CLOSE_MS;
    bus_worker_drain(worker);
    uv_timer_start(&worker->heartbeat, on_closing_tick, CLOSE_POLL_MS, CLOSE_POLL_MS);
}
