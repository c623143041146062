/* The worker's end of a stream, for a request that a gateway made with hub_open_stream. */
#ifndef WORKER_STREAMS_ACCEPT_H
#define WORKER_STREAMS_ACCEPT_H

#include "kernelgate/stream.h"
#include "worker/module.h"

/*
 * Ends the call as call_reply_payload does, and leaves a stream open; stream.h has its contract. The call's
 * payload was the stream's first bytes one way, and `payload` is the first the other way. A handler with
 * nothing more to say or hear just replies, and the reply is then the stream's result too.
 *
 * A stream does not keep its session: use session_hold for that, and close it in the module's `release`.
 */
struct stream *call_accept_stream(struct call *call, json_t *fields, const void *payload, size_t size,
                                  const struct stream_handlers *handlers, void *context);

/* For a stream that stood still or lost its session before its file was whole. */
void fail_broken_transfer(struct failure *failure);

#endif
