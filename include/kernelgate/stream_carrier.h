/*
 * Carries all of a process's streams over Redis, and shares its credit between users. This is for the code
 * that sets streams up; their owners need only stream.h.
 *
 * Each end has a name that is unique in the cluster. The two sides swap names in a request and its reply.
 */
#ifndef KERNELGATE_STREAM_CARRIER_H
#define KERNELGATE_STREAM_CARRIER_H

#include "kernelgate/bus.h"
#include "kernelgate/stream.h"

struct stream_carrier;

struct stream_carrier *stream_carrier_open(uv_loop_t *loop, struct bus *bus, const struct settings *settings);
/* Call when the link to Redis goes down, since frames may be lost. It fails every connected stream. */
void stream_carrier_on_down(struct stream_carrier *carrier);
/* Call before bus_close. Fails the connected streams, and frees the carrier after its last stream. */
void stream_carrier_close(struct stream_carrier *carrier);

/* The end that answers. Publish the reply before using it: `peer` takes no frame until it is connected. */
struct stream *stream_accept(struct stream_carrier *carrier, const char *user, const char *peer,
                             const struct stream_handlers *handlers, void *context);

/* The end that asks. */
struct stream *stream_new(struct stream_carrier *carrier, const char *user,
                          const struct stream_handlers *handlers, void *context);
/* Has `on_abandoned` called, at once, if the stream is freed before it is connected. */
void stream_on_abandoned(struct stream *stream, void (*on_abandoned)(void *context), void *context);
/*
 * Gives it the reply and the bytes that came with that, and calls its handlers. Without a `peer`, the reply
 * was all that there is to say, and is also the stream's result.
 */
void stream_connect(struct stream *stream, const char *peer, json_t *reply, const char *data, size_t size);
/* Frees the stream, telling both the peer and the owner. */
void stream_fail(struct stream *stream, const struct failure *failure);

/* For a new end whose peer seldom writes: it gives no credit until it is asked, which saves a frame. */
void stream_forgo_spare(struct stream *stream);

const char *stream_name(const struct stream *stream);

#endif
