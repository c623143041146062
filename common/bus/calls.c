#include "common/bus/calls.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/bus/internal.h"
#include "common/bus/scripts.h"
#include "kernelgate/json.h"
#include "kernelgate/log.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

enum {
    MAX_HELD_BYTES = 32 << 20,
    MAX_UNANSWERED_BYTES = 256 << 20,
    INBOX_WAIT_MS = 2000
};

struct bus_call {
    STAILQ_ENTRY(bus_call) link; /* In the bus's `held` or `refused`. */
    struct bus *bus;
    char *bytes; /* NULL if there was no room to hold it: it only waits to fail. */
    size_t size;
    bus_decoder *decode;
    bus_any_callback *callback; /* NULL once it is cancelled. */
    void *context;
    bool is_answered;
};

struct redis_command bus_script(const struct bus *bus, const char *name)
{
    return *REDIS_WORDS("EVALSHA", script_digest(name), "0", bus->prefix);
}

/* These errors mean that this server has become a replica, or has lost our scripts. */
static bool needs_reconnection(const char *error)
{
    return text_starts_with(error, "NOSCRIPT") || text_starts_with(error, "READONLY") ||
           strstr(error, "readonly replica") || text_starts_with(error, "UNBLOCKED");
}

static void on_reply(void *context, redisReply *reply)
{
    struct bus_call *call = context;
    bool is_error = reply && reply->type == REDIS_REPLY_ERROR;
    if (is_error && text_starts_with(reply->str, "ERR"))
        log_error("Redis refused a call: %s", reply->str);
    call->is_answered = true;
    if (call->callback)
        call->decode(call->bus, reply, call->callback, call->context);
    if (is_error && needs_reconnection(reply->str))
        bus_reconnect(call->bus, FAILURE_UNAVAILABLE, "Redis has changed (%.200s); connecting again.",
                      reply->str);
    free(call);
}

void calls_fail_refused(struct bus *bus)
{
    static char busy[] = "BUSY too much is waiting";
    redisReply reply = {.type = REDIS_REPLY_ERROR, .str = busy, .len = sizeof busy - 1};
    struct bus_call *call = STAILQ_FIRST(&bus->refused);
    STAILQ_INIT(&bus->refused);
    deferred_cancel(&bus->refusals);
    while (call) {
        struct bus_call *next = STAILQ_NEXT(call, link);
        on_reply(call, &reply);
        call = next;
    }
}

static void on_refusals_due(struct deferred *refusals)
{
    calls_fail_refused(CONTAINER_OF(refusals, struct bus, refusals));
}

static void send_call(struct bus *bus, enum bus_lane lane, struct bus_call *call)
{
    if (call->bytes && redis_unanswered_bytes(bus->lanes[lane]) < MAX_UNANSWERED_BYTES) {
        redis_send_formatted(bus->lanes[lane], call->bytes, call->size, on_reply, call);
        return;
    }
    free(call->bytes);
    STAILQ_INSERT_TAIL(&bus->refused, call, link);
    deferred_start(bus->loop, &bus->refusals, on_refusals_due);
}

static struct bus_call *new_call(struct bus *bus, struct redis_command *command, bus_decoder *decode,
                                 bus_any_callback *callback, void *context)
{
    struct bus_call *call = memory_new(sizeof *call);
    *call = (struct bus_call){.bus = bus, .decode = decode, .callback = callback, .context = context};
    call->bytes = redis_command_format(command, &call->size);
    return call;
}

static void hold_call(struct bus *bus, struct bus_call *call)
{
    bus->held_bytes += call->size;
    if (bus->held_bytes > MAX_HELD_BYTES) {
        free(call->bytes);
        call->bytes = NULL;
    }
    STAILQ_INSERT_TAIL(&bus->held, call, link);
}

struct bus_call *bus_call_decoded(struct bus *bus, struct redis_command *command, bus_decoder *decode,
                                  bus_any_callback *callback, void *context)
{
    struct bus_call *call = new_call(bus, command, decode, callback, context);
    if (bus->state == BUS_UP)
        send_call(bus, LANE_COMMANDS, call);
    else
        hold_call(bus, call);
    return callback ? call : NULL;
}

void bus_cancel(struct bus_call *call)
{
    if (!call)
        return;
    assert(call->callback && !call->is_answered);
    call->callback = NULL;
}

void calls_release_held(struct bus *bus)
{
    struct bus_call *call = STAILQ_FIRST(&bus->held);
    STAILQ_INIT(&bus->held);
    bus->held_bytes = 0;
    while (call) {
        struct bus_call *next = STAILQ_NEXT(call, link);
        if (bus->state == BUS_UP) {
            send_call(bus, LANE_COMMANDS, call);
        } else {
            free(call->bytes);
            on_reply(call, NULL);
        }
        call = next;
    }
}

int bus_reply_failure(const redisReply *reply, struct failure *failure)
{
    if (!reply)
        return failure_set(failure, FAILURE_UNAVAILABLE, "Redis is not answering.");
    if (reply->type != REDIS_REPLY_ERROR)
        return 0;
    if (text_starts_with(reply->str, "OOM"))
        return failure_set(failure, FAILURE_UNAVAILABLE, "Redis is out of memory.");
    return failure_set(failure, FAILURE_UNAVAILABLE, "Redis cannot serve just now (%.200s).", reply->str);
}

json_t *bus_reply_json(const redisReply *reply, struct failure *failure)
{
    if (bus_reply_failure(reply, failure) != 0)
        return NULL;
    json_t *result = json_load_records(reply->str, reply->len);
    if (!result)
        failure_set(failure, FAILURE_UNAVAILABLE, "Redis holds a damaged record.");
    if (!json_object_get(result, "error"))
        return result;
    failure_from_json(failure, json_object_get(result, "error"));
    json_decref(result);
    return NULL;
}

static void decode_nothing(struct bus *bus, redisReply *reply, bus_any_callback *callback, void *context)
{
    ((redis_callback *)callback)(context, reply);
}

struct bus_call *bus_call(struct bus *bus, struct redis_command *command, redis_callback *callback,
                          void *context)
{
    return bus_call_decoded(bus, command, decode_nothing, (bus_any_callback *)callback, context);
}

static void decode_json(struct bus *bus, redisReply *reply, bus_any_callback *callback, void *context)
{
    struct failure failure;
    json_t *result = bus_reply_json(reply, &failure);
    ((bus_callback *)callback)(context, result, result ? NULL : &failure);
    json_decref(result);
}

struct bus_call *bus_call_json(struct bus *bus, struct redis_command *command, bus_callback *callback,
                               void *context)
{
    return bus_call_decoded(bus, command, decode_json, (bus_any_callback *)callback, context);
}

void bus_read_inbox(struct bus *bus, const char *run, const char *after, size_t count,
                    redis_callback *callback, void *context)
{
    struct redis_command *read = REDIS_WORDS("XREAD", "COUNT");
    redis_add_integer(read, (int64_t)count);
    redis_add_text(read, "BLOCK");
    redis_add_integer(read, (int64_t)MIN(INBOX_WAIT_MS, bus->timeout_ms / 3));
    redis_add_text(read, "STREAMS");
    redis_add_owned(read, text_format("%sinbox:%s", bus->prefix, run));
    redis_add_text(read, after);
    send_call(bus, LANE_INBOX, new_call(bus, read, decode_nothing, (bus_any_callback *)callback, context));
}
