#include "common/bus/calls.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/bus/link.h"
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

struct held_call {
    STAILQ_ENTRY(held_call) link;
    struct bus *bus;
    char *bytes; /* NULL if there was no room to hold it: it only waits to fail. */
    size_t size;
    redis_callback *callback;
    void *context;
};

struct query {
    bus_callback *callback;
    void *context;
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
    struct held_call *call = context;
    bool is_error = reply && reply->type == REDIS_REPLY_ERROR;
    if (is_error && text_starts_with(reply->str, "ERR"))
        log_error("Redis refused a call: %s", reply->str);
    if (call->callback)
        call->callback(call->context, reply);
    if (is_error && needs_reconnection(reply->str))
        link_drop(call->bus, FAILURE_UNAVAILABLE, "Redis has changed (%.200s); connecting again.",
                  reply->str);
    free(call);
}

static void send_call(struct bus *bus, enum link_lane lane, struct held_call *call)
{
    if (call->bytes && redis_unanswered_bytes(bus->lanes[lane]) < MAX_UNANSWERED_BYTES) {
        redis_send_formatted(bus->lanes[lane], call->bytes, call->size, on_reply, call);
        return;
    }
    /* Only a marker is sent, so that the call fails in its turn and never before its caller has returned. */
    redisFreeCommand(call->bytes);
    redis_send(bus->lanes[lane],
               REDIS_WORDS("EVAL", "return redis.error_reply('BUSY too much is waiting')", "0"), on_reply,
               call);
}

static struct held_call *new_call(struct bus *bus, struct redis_command *command, redis_callback *callback,
                                  void *context)
{
    struct held_call *call = memory_new(sizeof *call);
    *call = (struct held_call){.bus = bus, .callback = callback, .context = context};
    call->bytes = redis_command_format(command, &call->size);
    return call;
}

void bus_call(struct bus *bus, struct redis_command *command, redis_callback *callback, void *context)
{
    struct held_call *call = new_call(bus, command, callback, context);
    if (bus->state == LINK_UP) {
        send_call(bus, LANE_COMMANDS, call);
        return;
    }
    bus->held_bytes += call->size;
    if (bus->held_bytes > MAX_HELD_BYTES) {
        redisFreeCommand(call->bytes);
        call->bytes = NULL;
    }
    STAILQ_INSERT_TAIL(&bus->held, call, link);
}

void calls_release_held(struct bus *bus)
{
    struct held_call *call = STAILQ_FIRST(&bus->held);
    STAILQ_INIT(&bus->held);
    bus->held_bytes = 0;
    while (call) {
        struct held_call *next = STAILQ_NEXT(call, link);
        if (bus->state == LINK_UP) {
            send_call(bus, LANE_COMMANDS, call);
        } else {
            redisFreeCommand(call->bytes);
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

static void on_query_reply(void *context, redisReply *reply)
{
    struct query query = *(struct query *)context;
    free(context);
    struct failure failure;
    json_t *result = NULL;
    int code = bus_reply_failure(reply, &failure);
    if (code == 0 && !(result = json_load_records(reply->str, reply->len)))
        code = failure_set(&failure, FAILURE_UNAVAILABLE, "Redis holds a damaged record.");
    if (json_object_get(result, "error"))
        code = failure_from_json(&failure, json_object_get(result, "error"));
    if (query.callback)
        query.callback(query.context, code ? NULL : result, code ? &failure : NULL);
    json_decref(result);
}

void bus_query(struct bus *bus, struct redis_command *command, bus_callback *callback, void *context)
{
    struct query *query = memory_new(sizeof *query);
    *query = (struct query){callback, context};
    bus_call(bus, command, on_query_reply, query);
}

void bus_read_part(struct bus *bus, const char *incarnation, int64_t seq, int64_t number,
                   redis_callback *callback, void *context)
{
    struct redis_command *range = REDIS_WORDS("XRANGE");
    redis_add_owned(range, text_format("%sparts:%s", bus->prefix, incarnation));
    for (int end = 0; end < 2; end++)
        redis_add_owned(range, text_format("%" PRId64 "-%" PRId64, seq, number));
    bus_call(bus, range, callback, context);
}

void bus_read_log(struct bus *bus, const char *incarnation, int64_t first_seq, int64_t count,
                  redis_callback *callback, void *context)
{
    struct redis_command *range = REDIS_WORDS("XRANGE");
    redis_add_owned(range, text_format("%slog:%s", bus->prefix, incarnation));
    redis_add_integer(range, first_seq);
    redis_add_text(range, "+");
    redis_add_text(range, "COUNT");
    redis_add_integer(range, count);
    bus_call(bus, range, callback, context);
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
    send_call(bus, LANE_INBOX, new_call(bus, read, callback, context));
}
