/*
 * Serves gateways of release 0.1, which know no streams. Their first `file_read`, `file_write` or
 * `command_read` is today's without `stream`; they then send one request for each chunk, and poll for output.
 * This module holds the gateway's end of the stream for them, and answers those later requests from it.
 */
#ifndef WORKER_STREAMS_RELEASED_GATEWAY_H
#define WORKER_STREAMS_RELEASED_GATEWAY_H

#include "kernelgate/stream.h"
#include "worker/module.h"

extern const struct worker_module released_gateway_module;

/* Ends the call and returns true, unless it is one that opens a stream. */
bool released_gateway_take(struct call *call);
bool released_gateway_is_later_chunk(const struct call *call);
/* The gateway's end, not yet connected, for a call whose reply will be `fields` and `size` bytes. */
struct stream *released_gateway_stand_in(const struct call *call, json_t *fields, size_t size);

#endif
