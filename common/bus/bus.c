/*
 * Keeps the bus up: locate the primary, connect, greet, ping. Its connections go up and down together, so
 * that users see one state. Any fault drops them all, and the next attempt follows after a growing, jittered
 * wait.
 */
#include "common/bus/internal.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/bus/sentinel.h"
#include "kernelgate/clock.h"
#include "kernelgate/log.h"
#include "kernelgate/memory.h"
#include "kernelgate/metrics.h"
#include "kernelgate/text.h"

enum {
    FIRST_RETRY_MS = 20,
    MAX_RETRY_MS = 1000,
    PING_MS = 1000,
    MAX_CLOCK_ROUND_TRIP_MS = 200
};

static struct metric redis_up = {"kernelgate_redis_up", "Whether the link to Redis is up."};
static struct metric disconnects = {"kernelgate_redis_disconnects_total",
                                    "How often the link to Redis was lost."};

static void attempt(uv_timer_t *timer);

static void close_lanes(struct bus *bus)
{
    for (int lane = 0; lane < LANE_COUNT; lane++) {
        struct redis_connection *connection = bus->lanes[lane];
        bus->lanes[lane] = NULL;
        redis_close(connection);
    }
}

/* Once a gateway has reconnected it counts workers' silence, so a worker must not wait long to do so too. */
static uint64_t retry_delay_ms(const struct bus *bus)
{
    int64_t ceiling = MIN(MAX_RETRY_MS, bus_setting_ms(bus->settings, "worker.heartbeat_timeout_s") / 4);
    uint64_t delay = (uint64_t)MIN(ceiling, FIRST_RETRY_MS << MIN(bus->failed_attempts, 10));
    return delay / 2 + uv_hrtime() / 1000 % (delay / 2);
}

/* Connecting never waits for this, since sessions' file work can hold up libuv's pool. */
static void refresh_tls(struct bus *bus)
{
    if (bus->tls && !bus->is_probe)
        tls_files_refresh(bus->tls);
}

void bus_reconnect(struct bus *bus, enum failure_code code, const char *format, ...)
{
    if (bus->state == BUS_WAITING || bus->state == BUS_CLOSED)
        return;
    char message[sizeof bus->failure.message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (!bus->is_probe && !text_equal(message, bus->failure.message))
        log_warning("%s", message);
    failure_set(&bus->failure, code, "%s", message);

    bool was_up = bus->state == BUS_UP;
    if (bus->state == BUS_GREETING && bus->sentinel)
        sentinel_distrust(bus->sentinel);
    bus->state = BUS_WAITING;
    uv_timer_start(&bus->timer, attempt, retry_delay_ms(bus), 0);
    bus->failed_attempts++;
    refresh_tls(bus);
    if (was_up) {
        metric_set(&redis_up, NULL, 0);
        metric_add(&disconnects, NULL, 1);
        if (bus->observer.on_down)
            bus->observer.on_down(bus->observer.context);
    }
    close_lanes(bus);
    if (!was_up)
        calls_release_held(bus);
}

static void on_time(void *context, redisReply *reply)
{
    struct bus *bus = context;
    int64_t round_trip_ms = (int64_t)((uv_hrtime() - bus->clock_asked_ns) / 1000000);
    bus->clock_asked_ns = 0;
    if (!reply || reply->type != REDIS_REPLY_ARRAY || reply->elements != 2 ||
        round_trip_ms > MAX_CLOCK_ROUND_TRIP_MS)
        return;
    int64_t redis_ms =
        strtoll(reply->element[0]->str, NULL, 10) * 1000 + strtoll(reply->element[1]->str, NULL, 10) / 1000;
    bus->clock_offset_ms = redis_ms + round_trip_ms / 2 - clock_unix_ms();
}

void bus_ask_time(struct bus *bus)
{
    if (bus->clock_asked_ns)
        return;
    bus->clock_asked_ns = uv_hrtime();
    redis_send(bus->lanes[LANE_COMMANDS], REDIS_WORDS("TIME"), on_time, bus);
}

static void ping(uv_timer_t *timer)
{
    struct bus *bus = timer->data;
    bus_ask_time(bus);
    redis_send(bus->lanes[LANE_MESSAGES], REDIS_WORDS("PING"), NULL, NULL);
    refresh_tls(bus);
    /* A primary that was replaced while it was cut off from the Sentinels goes on taking writes. */
    if (bus->sentinel)
        sentinel_ask(bus->sentinel);
}

void bus_come_up(struct bus *bus)
{
    if (bus->failure.code && !bus->is_probe)
        log_info("Redis is back.");
    bus->state = BUS_UP;
    bus->failure = (struct failure){0};
    bus->failed_attempts = 0;
    metric_set(&redis_up, NULL, 1);
    uv_timer_start(&bus->timer, ping, PING_MS, PING_MS);
    calls_release_held(bus);
    if (bus->observer.on_up)
        bus->observer.on_up(bus->observer.context);
    channels_confirm_all(bus);
}

static void on_located(void *context, const struct redis_endpoint *primary, const struct failure *cause)
{
    struct bus *bus = context;
    if (!primary && bus->primary.port != 0 && !bus->lacks_sentinels)
        log_warning("No Sentinel answers, so a failover would go unnoticed (%s)%s%s.", cause->message,
                    cause->hint[0] ? ": " : "", cause->hint);
    bus->lacks_sentinels = !primary;
    if (bus->state == BUS_LOCATING && primary) {
        bus->primary = *primary;
        bus_greet(bus);
    } else if (bus->state == BUS_LOCATING && bus->primary.port != 0) {
        /* With no Sentinel up there is no failover, so the last primary is the best guess. */
        bus_greet(bus);
    } else if (bus->state == BUS_LOCATING) {
        bus_reconnect(bus, FAILURE_UNAVAILABLE, "No Sentinel says where the primary %s is (%s): %s.",
                      bus->url.endpoint.host, cause->message,
                      cause->hint[0] ? cause->hint : "check redis.sentinels, and the name in redis.url");
    } else if (primary &&
               (primary->port != bus->primary.port || !text_equal(primary->host, bus->primary.host))) {
        bus_reconnect(bus, FAILURE_UNAVAILABLE, "Sentinel names a new primary; following it.");
    }
}

static void attempt(uv_timer_t *timer)
{
    struct bus *bus = timer->data;
    if (bus->sentinel) {
        bus->state = BUS_LOCATING;
        sentinel_ask(bus->sentinel);
    } else {
        bus->primary = bus->url.endpoint;
        bus_greet(bus);
    }
}

static void attempt_first(struct deferred *first_attempt)
{
    attempt(&CONTAINER_OF(first_attempt, struct bus, first_attempt)->timer);
}

static int load_tls(struct bus *bus, uv_loop_t *loop, const struct settings *settings,
                    struct failure *failure)
{
    if (bus->url.has_tls)
        return (bus->tls = tls_files_load(loop, settings, failure)) ? 0 : (int)failure->code;
    const char *given = tls_files_given(settings);
    if (given && bus->url.endpoint.port != 0)
        return failure_set(failure, FAILURE_BAD_REQUEST,
                           "%s is set, but redis:// is not encrypted: write rediss:// in redis.url.", given);
    return 0;
}

static struct bus *bus_new(uv_loop_t *loop, const struct settings *settings, struct failure *failure)
{
    struct bus *bus = memory_new(sizeof *bus);
    bool has_sentinels = json_array_size(settings_list(settings, "redis.sentinels")) > 0;
    if (redis_url_parse(settings_text(settings, "redis.url"), &bus->url, failure) != 0 ||
        load_tls(bus, loop, settings, failure) != 0 ||
        (has_sentinels && !(bus->sentinel = sentinel_new(loop, settings, bus->url.endpoint.host, bus->tls,
                                                         on_located, bus, failure)))) {
        tls_files_free(bus->tls);
        free(bus);
        return NULL;
    }
    bus->loop = loop;
    bus->settings = settings;
    bus->timeout_ms = (uint64_t)bus_setting_ms(settings, "redis.timeout_s");
    /* Channels are shared by all databases, so the prefix tells those apart. */
    bus->prefix = text_format(bus->url.database ? "%s:db%d:" : "%s:", settings_text(settings, "redis.prefix"),
                              bus->url.database);
    STAILQ_INIT(&bus->held);
    STAILQ_INIT(&bus->refused);
    signal(SIGPIPE, SIG_IGN);
    uv_timer_init(loop, &bus->timer);
    bus->timer.data = bus;
    deferred_start(loop, &bus->first_attempt, attempt_first);
    return bus;
}

static void on_closed(uv_handle_t *timer)
{
    struct bus *bus = timer->data;
    calls_fail_refused(bus);
    while (!STAILQ_EMPTY(&bus->held))
        calls_release_held(bus);
    if (bus->observer.on_freed)
        bus->observer.on_freed(bus->observer.context);
    channels_free(bus);
    tls_files_free(bus->tls);
    free(bus->prefix);
    free(bus);
}

void bus_close(struct bus *bus)
{
    journal_close(bus);
    bus->state = BUS_CLOSED;
    deferred_cancel(&bus->first_attempt);
    sentinel_free(bus->sentinel);
    close_lanes(bus);
    calls_release_held(bus);
    uv_close((uv_handle_t *)&bus->timer, on_closed);
}

int bus_check(const struct settings *settings, struct bus_report *report, struct failure *failure)
{
    uv_loop_t loop = {0};
    if (uv_loop_init(&loop) != 0)
        return failure_set(failure, FAILURE_UNAVAILABLE,
                           "Cannot check Redis: there are too many open files.");
    struct bus *bus = bus_new(&loop, settings, failure);
    if (bus) {
        bus->is_probe = true;
        while (bus->state != BUS_UP && !bus->failure.code)
            uv_run(&loop, UV_RUN_ONCE);
        *failure = bus->failure;
        if (report)
            *report = bus->report;
        bus_close(bus);
    }
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);
    return failure->code;
}

struct bus *bus_open(uv_loop_t *loop, const struct settings *settings, struct failure *failure)
{
    return bus_check(settings, NULL, failure) == 0 ? bus_new(loop, settings, failure) : NULL;
}

void bus_observe(struct bus *bus, struct bus_observer observer)
{
    bus->observer = observer;
}

bool bus_is_up(const struct bus *bus)
{
    return bus->state == BUS_UP;
}

int64_t bus_time_ms(const struct bus *bus)
{
    return clock_unix_ms() + bus->clock_offset_ms;
}

int64_t bus_setting_ms(const struct settings *settings, const char *name)
{
    return (int64_t)(settings_number(settings, name) * 1000);
}
