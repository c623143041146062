/* Opens streams. The request names this gateway's end, and the reply names the worker's. */
#include <stdlib.h>

#include "gateway/hub/internal.h"
#include "gateway/hub/released_worker.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"

struct opening {
    struct hub *hub;
    struct caller caller;
    json_t *request;
    size_t sent_bytes;
    struct hub_call *call;
    struct stream *stream; /* NULL if its owner has closed it. */
};

static void opening_free(struct opening *opening)
{
    json_decref(opening->request);
    free(opening);
}

/* A request that has left cannot be called back, so its reply is awaited, to close the worker's end. */
static void on_abandoned(void *context)
{
    struct opening *opening = context;
    opening->stream = NULL;
    if (opening->call && opening->call->bulk == BULK_WAITING) {
        hub_cancel(opening->call);
        opening_free(opening);
    }
}

static void close_peer(struct hub *hub, const char *peer, json_t *reply)
{
    static const struct stream_handlers no_handlers;
    struct stream *stream = stream_new(hub->streams, "", &no_handlers, NULL);
    stream_connect(stream, peer, reply, NULL, 0);
    stream_close(stream, NULL);
}

void streams_close_unwanted(struct hub *hub, json_t *reply)
{
    if (json_get_text(reply, "stream"))
        close_peer(hub, json_get_text(reply, "stream"), reply);
}

static void on_reply(void *context, json_t *reply, const char *payload, size_t size,
                     const struct failure *failure)
{
    struct opening *opening = context;
    struct stream *stream = opening->stream;
    opening->call = NULL;
    if (failure) {
        if (stream)
            stream_fail(stream, failure);
        opening_free(opening);
        return;
    }
    const char *peer = json_get_text(reply, "stream");
    struct stream *stand_in =
        peer ? NULL
             : released_worker_stand_in(opening->hub, &opening->caller, opening->request, opening->sent_bytes,
                                        reply, payload, size, json_get_text(opening->request, "stream"));
    if (stand_in)
        peer = stream_name(stand_in);
    if (stream) {
        stream_connect(stream, peer, reply, payload, stand_in ? 0 : size);
    } else if (peer) {
        close_peer(opening->hub, peer, reply);
    }
    opening_free(opening);
}

struct stream *hub_open_stream(struct hub *hub, const struct caller *caller, json_t *request,
                               const void *first, size_t size, const struct stream_handlers *handlers,
                               void *context)
{
    struct opening *opening = memory_new(sizeof *opening);
    *opening =
        (struct opening){.hub = hub, .caller = *caller, .request = json_copy(request), .sent_bytes = size};
    opening->stream = stream_new(hub->streams, caller->user, handlers, context);
    stream_on_abandoned(opening->stream, on_abandoned, opening);
    json_object_set_new(opening->request, "stream", json_string(stream_name(opening->stream)));
    released_worker_prepare(opening->request);
    opening->call = hub_request_payload(hub, caller, opening->request, first, size, on_reply, opening);
    return opening->stream;
}
