/*
 * One end of a stream: bytes both ways between a gateway and a worker. The gateway gets its end from
 * hub_open_stream, and the worker from call_accept_stream; from there on the two are alike.
 *
 * Bytes arrive in order and once each, or the stream fails: a lost frame, a silent peer or a break in the
 * link to Redis closes it as `unavailable`. A stream buffers nothing. The sender offers bytes that it has,
 * the receiver gives credit for them, and the sender writes as much as it then has room for.
 *
 * No handler is called from inside one of these functions, and any handler may call any of them.
 */
#ifndef KERNELGATE_STREAM_H
#define KERNELGATE_STREAM_H

#include <jansson.h>
#include <stddef.h>
#include <stdint.h>

#include "kernelgate/failure.h"

enum {
    STREAM_FRAME_BYTES = 256 * 1024,  /* The most that is written, or given as credit, at once. */
    STREAM_WINDOW_BYTES = 512 * 1024, /* The most that is on its way in one direction. */
};

struct stream;

/* Arguments are borrowed. Only on_closed is required. */
struct stream_handlers {
    /* At the gateway only, and before the others: the worker's reply to the request. */
    void (*on_opened)(void *context, json_t *reply);
    void (*on_data)(void *context, int tag, const char *data, size_t size);
    /* Offered bytes can now be written. */
    void (*on_room)(void *context);
    /* The peer will write no more. This end still may. */
    void (*on_end)(void *context, json_t *result);
    /* The stream is gone. `failure` is NULL if the peer closed it without one. */
    void (*on_closed)(void *context, const struct failure *failure);
};

/*
 * Says how many bytes are ready to be written, in all. The credit for them comes out of a budget that other
 * streams share, so write them as soon as there is room, and never take an offer back.
 */
void stream_offer(struct stream *stream, int64_t size);
/* How many of the offered bytes can be written now. There may be more room after that write. */
size_t stream_room(const struct stream *stream);
/* Copies at most stream_room bytes. `tag` tells kinds of bytes apart, such as output and errors. */
void stream_write(struct stream *stream, int tag, const void *data, size_t size);
/* Ends this direction, once all that was offered is written. Borrows `result`, an object or NULL. */
void stream_end(struct stream *stream, json_t *result);

/* While paused, the peer gets no more credit. Up to a window of bytes may still arrive. */
void stream_pause(struct stream *stream);
void stream_resume(struct stream *stream);

/* Frees this end; no handler follows. The peer gets what was written, then `failure`. Both may be NULL. */
void stream_close(struct stream *stream, const struct failure *failure);

#endif
