/*
 * Reaches workers of release 0.1, which know no streams. They take an opening `file_read`, `file_write` or
 * `command_read` as the first of a series, with one request for each chunk or poll. This holds the worker's
 * end of the stream for them, and sends the rest of the series.
 */
#ifndef GATEWAY_HUB_RELEASED_WORKER_H
#define GATEWAY_HUB_RELEASED_WORKER_H

#include "gateway/hub/hub.h"
#include "kernelgate/stream.h"

/* Adds to an opening request what such a worker needs. */
void released_worker_prepare(json_t *request);
/* For a reply without `stream`: the worker's end, which takes over `payload`. NULL if no more will come. */
struct stream *released_worker_stand_in(struct hub *hub, const struct caller *caller, json_t *request,
                                        size_t sent_bytes, json_t *reply, const char *payload, size_t size,
                                        const char *peer);

#endif
