/*
 * Streams over Redis. Each process listens on one channel, and each frame is one PUBLISH to the peer's:
 *
 *   NAME KIND NUMBER OFFERED LIMIT TAG JSON_SIZE \n JSON BYTES
 *
 * KIND is `data` (with no bytes, it only restates the positions), `end` or `close`. Redis drops a subscriber
 * that falls far behind, so a process gives only so much credit at once, and users take turns at it.
 */
#include "kernelgate/stream_carrier.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/bus/calls.h"
#include "common/bus/frames.h"
#include "common/stream/flow.h"
#include "kernelgate/crypto.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/requests.h"
#include "kernelgate/shares.h"
#include "kernelgate/text.h"

enum {
    ADDRESS_SIZE = 17,
    NAME_SIZE = 40, /* ADDRESS-NUMBER */
    MAX_TICK_MS = 1000,
    TICKS_IN_TIMEOUT = 5,
    SPARE_BYTES = 4096,
    /* For one user; all together get less than twice as much. */
    MAX_EXPECTED_BYTES = 3 << 20,
    MAX_SPARE_BYTES = 2 << 20,
};

enum {
    WORD_NAME,
    WORD_KIND,
    WORD_NUMBER,
    WORD_OFFERED,
    WORD_LIMIT,
    WORD_TAG,
    WORD_COUNT
};

struct stream_carrier {
    struct bus *bus;
    char address[ADDRESS_SIZE];
    uint64_t stream_count;
    int references; /* The timer, and each stream. */
    struct table streams;
    struct shares waiting, expected, spare;
    struct stream *calling; /* Whose handlers are being called; NULL as soon as it is freed. */
    struct buffer frame;
    uv_timer_t timer;
    uint64_t tick_ms, timeout_ms;
};

struct stream {
    struct stream_carrier *carrier;
    bool connected; /* False at the gateway until the reply has come. */
    char name[NAME_SIZE], peer[NAME_SIZE], user[ID_SIZE];
    const struct stream_handlers *handlers;
    void *context;
    void (*on_abandoned)(void *context);
    void *abandoned_context;
    struct flow flow;
    json_t *unsent_result; /* Of a stream_end that came before the stream was connected. */
    bool paused, sent_since_tick, forgoes_spare;
    uint64_t silent_ms;
    struct holding waiting, expected, spare; /* In the carrier's shares of those names. */
};

static void send_frame(struct stream *stream, const char *kind, json_t *fields, int tag, const void *data,
                       size_t size)
{
    struct stream_carrier *carrier = stream->carrier;
    struct flow_header header = flow_send(&stream->flow, size, text_equal(kind, "end"));
    char *json = fields ? json_to_text(fields) : NULL;
    char address[ADDRESS_SIZE];
    snprintf(address, sizeof address, "%.16s", stream->peer);
    buffer_truncate(&carrier->frame, 0);
    buffer_printf(&carrier->frame, "%s %s %" PRId64 " %" PRId64 " %" PRId64 " %d %zu\n%s", stream->peer, kind,
                  header.number, header.offered, header.limit, tag, json ? strlen(json) : 0,
                  json ? json : "");
    buffer_append(&carrier->frame, data, size);
    bus_publish(carrier->bus, "streams", address, carrier->frame.data, carrier->frame.size);
    stream->sent_since_tick = true;
    free(json);
}

static void send_positions(struct stream *stream)
{
    send_frame(stream, "data", NULL, 0, NULL, 0);
}

/* Brings the stream's part of the budget up to date, and queues it for credit if some is due. */
static void update_shares(struct stream *stream)
{
    struct stream_carrier *carrier = stream->carrier;
    holding_remove(&stream->expected);
    if (flow_expected(&stream->flow) > 0)
        shares_add(&carrier->expected, &stream->expected, stream->user, flow_expected(&stream->flow));
    if (!stream->connected || stream->paused || flow_credit_due(&stream->flow) == 0)
        holding_remove(&stream->waiting);
    else if (!stream->waiting.share)
        shares_add(&carrier->waiting, &stream->waiting, stream->user, 1);
}

static bool may_have_credit(const char *user, void *context)
{
    const struct stream_carrier *carrier = context;
    return shares_have_room(&carrier->expected, user, STREAM_FRAME_BYTES, MAX_EXPECTED_BYTES);
}

static void give_credit(struct stream_carrier *carrier)
{
    struct holding *next;
    while ((next = shares_next_turn(&carrier->waiting, may_have_credit, carrier))) {
        struct stream *stream = CONTAINER_OF(next, struct stream, waiting);
        holding_remove(next);
        flow_give_credit(&stream->flow);
        send_positions(stream);
        update_shares(stream);
    }
}

static void carrier_release(struct stream_carrier *carrier)
{
    if (--carrier->references > 0)
        return;
    assert(carrier->expected.total == 0 && carrier->spare.total == 0);
    table_free(&carrier->streams);
    buffer_free(&carrier->frame);
    free(carrier);
}

static void stream_free(struct stream *stream)
{
    struct stream_carrier *carrier = stream->carrier;
    if (carrier->calling == stream)
        carrier->calling = NULL;
    table_remove(&carrier->streams, stream->name);
    holding_remove(&stream->waiting);
    holding_remove(&stream->expected);
    holding_remove(&stream->spare);
    if (!stream->connected && stream->on_abandoned)
        stream->on_abandoned(stream->abandoned_context);
    json_decref(stream->unsent_result);
    free(stream);
    give_credit(carrier);
    carrier_release(carrier);
}

static void free_and_tell_owner(struct stream *stream, const struct failure *failure)
{
    const struct stream_handlers *handlers = stream->handlers;
    void *context = stream->context;
    stream_free(stream);
    handlers->on_closed(context, failure);
}

static void send_close(struct stream *stream, const struct failure *failure)
{
    if (!stream->connected)
        return;
    json_t *error = failure ? failure_to_json(failure) : NULL;
    send_frame(stream, "close", error, 0, NULL, 0);
    json_decref(error);
}

void stream_close(struct stream *stream, const struct failure *failure)
{
    if (!stream)
        return;
    send_close(stream, failure);
    stream_free(stream);
}

void stream_fail(struct stream *stream, const struct failure *failure)
{
    send_close(stream, failure);
    free_and_tell_owner(stream, failure);
}

static void break_off(struct stream *stream, const char *cause)
{
    struct failure failure;
    failure_set(&failure, FAILURE_UNAVAILABLE, "The stream between the gateway and the worker broke off: %s.",
                cause);
    stream_fail(stream, &failure);
}

void stream_offer(struct stream *stream, int64_t size)
{
    flow_offer(&stream->flow, size);
    if (stream->connected && flow_must_announce(&stream->flow))
        send_positions(stream);
}

size_t stream_room(const struct stream *stream)
{
    return flow_room(&stream->flow);
}

void stream_write(struct stream *stream, int tag, const void *data, size_t size)
{
    send_frame(stream, "data", NULL, tag, data, size);
}

void stream_end(struct stream *stream, json_t *result)
{
    assert(!stream->unsent_result);
    if (stream->connected)
        send_frame(stream, "end", result, 0, NULL, 0);
    else
        stream->unsent_result = result ? json_incref(result) : json_object();
}

void stream_pause(struct stream *stream)
{
    stream->paused = true;
    holding_remove(&stream->waiting);
}

void stream_resume(struct stream *stream)
{
    stream->paused = false;
    update_shares(stream);
    give_credit(stream->carrier);
}

static void join(struct stream *stream, const char *peer)
{
    snprintf(stream->peer, sizeof stream->peer, "%s", peer);
    stream->connected = true;
    if (stream->unsent_result)
        send_frame(stream, "end", stream->unsent_result, 0, NULL, 0);
    if (!stream->forgoes_spare &&
        shares_have_room(&stream->carrier->spare, stream->user, SPARE_BYTES, MAX_SPARE_BYTES)) {
        shares_add(&stream->carrier->spare, &stream->spare, stream->user, SPARE_BYTES);
        stream->flow.spare = SPARE_BYTES;
    }
}

/* Calls the handlers for what has arrived. False if one of them closed the stream. */
static bool deliver(struct stream *stream, json_t *reply, int tag, const char *data, size_t size,
                    json_t *result)
{
    struct stream_carrier *carrier = stream->carrier;
    const struct stream_handlers *handlers = stream->handlers;
    assert(!carrier->calling);
    carrier->calling = stream;
    if (reply && handlers->on_opened)
        handlers->on_opened(stream->context, reply);
    if (carrier->calling && size > 0 && handlers->on_data)
        handlers->on_data(stream->context, tag, data, size);
    if (carrier->calling && result && handlers->on_end)
        handlers->on_end(stream->context, result);
    if (carrier->calling && stream_room(stream) > 0 && handlers->on_room)
        handlers->on_room(stream->context);
    bool is_left = carrier->calling;
    carrier->calling = NULL;
    return is_left;
}

void stream_connect(struct stream *stream, const char *peer, json_t *reply, const char *data, size_t size)
{
    assert(!stream->connected);
    stream->on_abandoned = NULL;
    if (!peer) {
        if (deliver(stream, reply, 0, data, size, reply))
            free_and_tell_owner(stream, NULL);
        return;
    }
    join(stream, peer);
    flow_give_credit(&stream->flow);
    if (!stream->forgoes_spare || flow_must_announce(&stream->flow))
        send_positions(stream);
    deliver(stream, reply, 0, data, size, NULL);
}

static void take_frame(struct stream *stream, const struct bus_frame *frame, json_t *fields)
{
    const char *kind = frame->words[WORD_KIND];
    struct flow_header header = {bus_frame_integer(frame, WORD_NUMBER),
                                 bus_frame_integer(frame, WORD_OFFERED),
                                 bus_frame_integer(frame, WORD_LIMIT)};
    bool ends = text_equal(kind, "end");
    const char *problem = flow_receive(&stream->flow, &header, frame->rest_size, ends);
    if (problem) {
        break_off(stream, problem);
        return;
    }
    if (text_equal(kind, "close")) {
        struct failure failure;
        failure_from_json(&failure, fields);
        free_and_tell_owner(stream, frame->json_size > 0 ? &failure : NULL);
        return;
    }
    stream->silent_ms = 0;
    if (!deliver(stream, NULL, (int)bus_frame_integer(frame, WORD_TAG), frame->rest, frame->rest_size,
                 ends ? fields : NULL))
        return;
    update_shares(stream);
    give_credit(stream->carrier);
    if (flow_must_announce(&stream->flow))
        send_positions(stream);
}

static void on_message(void *context, const char *data, size_t size)
{
    struct stream_carrier *carrier = context;
    struct bus_frame frame;
    struct stream *stream = bus_frame_parse(data, size, WORD_COUNT, &frame)
                                ? table_get(&carrier->streams, frame.words[WORD_NAME])
                                : NULL;
    if (!stream || !stream->connected)
        return;
    json_t *fields = frame.json_size > 0 ? json_load_stored(frame.json, frame.json_size) : json_object();
    if (fields)
        take_frame(stream, &frame, fields);
    else
        break_off(stream, "a frame was damaged");
    json_decref(fields);
}

/* Silence is counted in timer ticks, not by the clock, so that a stop of this process causes no timeout. */
static void keep_alive(void *value, void *context)
{
    struct stream *stream = value;
    if (!stream->connected)
        return;
    stream->silent_ms += stream->carrier->tick_ms;
    if (stream->silent_ms > stream->carrier->timeout_ms) {
        break_off(stream, "the other side has stopped answering");
        return;
    }
    if (!stream->sent_since_tick)
        send_positions(stream);
    stream->sent_since_tick = false;
}

static void on_tick(uv_timer_t *timer)
{
    struct stream_carrier *carrier = timer->data;
    table_each(&carrier->streams, keep_alive, NULL);
}

struct stream *stream_new(struct stream_carrier *carrier, const char *user,
                          const struct stream_handlers *handlers, void *context)
{
    struct stream *stream = memory_new(sizeof *stream);
    *stream = (struct stream){.carrier = carrier, .handlers = handlers, .context = context};
    snprintf(stream->name, sizeof stream->name, "%s-%" PRIu64, carrier->address, ++carrier->stream_count);
    snprintf(stream->user, sizeof stream->user, "%s", user);
    table_put(&carrier->streams, stream->name, stream);
    carrier->references++;
    return stream;
}

struct stream *stream_accept(struct stream_carrier *carrier, const char *user, const char *peer,
                             const struct stream_handlers *handlers, void *context)
{
    struct stream *stream = stream_new(carrier, user, handlers, context);
    join(stream, peer);
    return stream;
}

void stream_on_abandoned(struct stream *stream, void (*on_abandoned)(void *context), void *context)
{
    stream->on_abandoned = on_abandoned;
    stream->abandoned_context = context;
}

void stream_forgo_spare(struct stream *stream)
{
    stream->forgoes_spare = true;
    stream->flow.spare = 0;
    holding_remove(&stream->spare);
}

const char *stream_name(const struct stream *stream)
{
    return stream->name;
}

struct stream_carrier *stream_carrier_open(uv_loop_t *loop, struct bus *bus, const struct settings *settings)
{
    struct stream_carrier *carrier = memory_new(sizeof *carrier);
    carrier->bus = bus;
    carrier->references = 1;
    carrier->timeout_ms = (uint64_t)bus_setting_ms(settings, "bus.request_timeout_s");
    carrier->tick_ms = MIN(MAX_TICK_MS, carrier->timeout_ms / TICKS_IN_TIMEOUT);
    crypto_random_hex(carrier->address, sizeof carrier->address);
    bus_subscribe(bus, "streams", carrier->address, on_message, carrier);
    uv_timer_init(loop, &carrier->timer);
    carrier->timer.data = carrier;
    uv_timer_start(&carrier->timer, on_tick, carrier->tick_ms, carrier->tick_ms);
    return carrier;
}

static void break_off_if_connected(void *value, void *cause)
{
    struct stream *stream = value;
    if (stream->connected)
        break_off(stream, cause);
}

void stream_carrier_on_down(struct stream_carrier *carrier)
{
    table_each(&carrier->streams, break_off_if_connected, "the link to Redis was lost");
}

static void on_timer_closed(uv_handle_t *timer)
{
    carrier_release(timer->data);
}

void stream_carrier_close(struct stream_carrier *carrier)
{
    table_each(&carrier->streams, break_off_if_connected, "one of them is stopping");
    bus_unsubscribe(carrier->bus, "streams", carrier->address);
    uv_close((uv_handle_t *)&carrier->timer, on_timer_closed);
}
