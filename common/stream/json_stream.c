#include "kernelgate/json_stream.h"

#include <assert.h>
#include <stdlib.h>

#include "kernelgate/deferred.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/offload.h"

enum {
    SMALL_BYTES = 16384
};

struct direction {
    struct offload offload;
    struct buffer text;
    json_t *value;
};

struct json_stream {
    uv_loop_t *loop;
    struct stream *base;                         /* NULL once it has closed. */
    const struct json_stream_handlers *handlers; /* NULL once its owner is done with it. */
    void *context;
    struct direction in, out;
    bool closes_when_sent;
    struct failure *failure; /* Why it closed. */
    struct deferred ending;
};

bool json_stream_is_small(const json_t *value)
{
    return json_rough_size(value, SMALL_BYTES) < SMALL_BYTES;
}

static void on_ending(struct deferred *ending)
{
    struct json_stream *stream = CONTAINER_OF(ending, struct json_stream, ending);
    if (stream->handlers)
        stream->handlers->on_closed(stream->context, stream->failure);
    deferred_cancel(&stream->ending);
    buffer_free(&stream->in.text);
    buffer_free(&stream->out.text);
    free(stream->failure);
    free(stream);
}

/* The pool may still be using its buffers, and what it reads must be delivered first. */
static void end_if_closed(struct json_stream *stream)
{
    if (!stream->base && !stream->in.offload.is_in_pool && !stream->out.offload.is_in_pool)
        deferred_start(stream->loop, &stream->ending, on_ending);
}

static void close_base(struct json_stream *stream)
{
    stream_close(stream->base, NULL);
    stream->base = NULL;
    end_if_closed(stream);
}

void json_stream_close(struct json_stream *stream)
{
    if (!stream)
        return;
    stream->handlers = NULL;
    close_base(stream);
}

static void on_closed(void *context, const struct failure *failure)
{
    struct json_stream *stream = context;
    stream->base = NULL;
    stream->failure = failure ? (struct failure *)memory_copy(failure, sizeof *failure) : NULL;
    end_if_closed(stream);
}

static void on_data(void *context, int tag, const char *data, size_t size)
{
    buffer_append(&((struct json_stream *)context)->in.text, data, size);
}

static void read_text(struct offload *offload)
{
    struct direction *in = CONTAINER_OF(offload, struct direction, offload);
    in->value = json_load_stored(in->text.data, in->text.size);
    buffer_free(&in->text);
}

static void on_read(struct offload *offload)
{
    struct json_stream *stream = CONTAINER_OF(offload, struct json_stream, in.offload);
    if (!stream->in.value)
        close_base(stream);
    else if (stream->handlers)
        stream->handlers->on_value(stream->context, stream->in.value);
    json_decref(stream->in.value);
    end_if_closed(stream);
}

static void on_end(void *context, json_t *result)
{
    struct json_stream *stream = context;
    if (stream->in.text.size > 0)
        offload_run(stream->loop, &stream->in.offload, stream->in.text.size);
    else
        stream->handlers->on_value(stream->context, result);
}

static void end_direction(struct json_stream *stream, json_t *result)
{
    stream_end(stream->base, result);
    if (stream->closes_when_sent)
        close_base(stream);
}

static void on_room(void *context)
{
    struct json_stream *stream = context;
    struct buffer *text = &stream->out.text;
    for (size_t room; (room = stream_room(stream->base)) > 0;) {
        stream_write(stream->base, 0, text->data, room);
        buffer_consume(text, room);
    }
    if (text->size > 0)
        return;
    buffer_free(text);
    end_direction(stream, NULL);
}

static void write_text(struct offload *offload)
{
    struct direction *out = CONTAINER_OF(offload, struct direction, offload);
    json_append(&out->text, out->value);
    json_decref(out->value);
}

static void on_written(struct offload *offload)
{
    struct json_stream *stream = CONTAINER_OF(offload, struct json_stream, out.offload);
    if (stream->base) {
        stream_offer(stream->base, (int64_t)stream->out.text.size);
        on_room(stream);
    }
    end_if_closed(stream);
}

void json_stream_send(struct json_stream *stream, json_t *value)
{
    assert(json_object_size(value) > 0);
    if (!stream->base)
        return;
    if (json_stream_is_small(value)) {
        end_direction(stream, value);
        return;
    }
    stream->out.value = json_incref(value);
    offload_run(stream->loop, &stream->out.offload, json_rough_size(value, OFFLOAD_BYTES));
}

void json_stream_send_last(struct json_stream *stream, json_t *value)
{
    stream->closes_when_sent = true;
    json_stream_send(stream, value);
}

struct json_stream *json_stream_new(uv_loop_t *loop, struct stream_carrier *carrier, const char *user,
                                    const char *peer, const struct json_stream_handlers *handlers,
                                    void *context)
{
    static const struct stream_handlers base_handlers = {
        .on_data = on_data, .on_room = on_room, .on_end = on_end, .on_closed = on_closed};
    struct json_stream *stream = memory_new(sizeof *stream);
    *stream = (struct json_stream){.loop = loop,
                                   .handlers = handlers,
                                   .context = context,
                                   .in.offload = {read_text, on_read},
                                   .out.offload = {write_text, on_written}};
    stream->base = peer ? stream_accept(carrier, user, peer, &base_handlers, stream)
                        : stream_new(carrier, user, &base_handlers, stream);
    stream_forgo_spare(stream->base);
    return stream;
}

struct stream *json_stream_base(const struct json_stream *stream)
{
    return stream->base;
}
