/*
 * A stream that carries one JSON object of any size in each direction. A small one is the result of its
 * direction's end, which needs no credit. A large one goes as bytes, and is written and read off the loop.
 */
#ifndef KERNELGATE_JSON_STREAM_H
#define KERNELGATE_JSON_STREAM_H

#include <stdbool.h>
#include <uv.h>

#include "kernelgate/stream_carrier.h"

struct json_stream;

/* Neither is called from inside one of these functions, and either may call any of them. */
struct json_stream_handlers {
    void (*on_value)(void *context, json_t *value); /* Borrowed. */
    /* It is gone. This follows on_value, if the peer's object arrived whole. */
    void (*on_closed)(void *context, const struct failure *failure);
};

/* Whether an object is small enough to send through Redis without credit. */
bool json_stream_is_small(const json_t *value);

/* The end that answers `peer`; or, if that is NULL, the end that asks, which needs stream_connect. */
struct json_stream *json_stream_new(uv_loop_t *loop, struct stream_carrier *carrier, const char *user,
                                    const char *peer, const struct json_stream_handlers *handlers,
                                    void *context);
/* For stream_name, stream_connect and stream_fail. NULL once it has closed. */
struct stream *json_stream_base(const struct json_stream *stream);

/* Both keep a reference to `value`, which must not be empty or change. Use one of them, once, when connected.
 */
void json_stream_send(struct json_stream *stream, json_t *value);
/* Closes the stream after the last byte, and then calls on_closed. */
void json_stream_send_last(struct json_stream *stream, json_t *value);

/* No handler follows. NULL is allowed. */
void json_stream_close(struct json_stream *stream);

#endif
