#include "worker/streams/accept.h"

#include "kernelgate/json.h"
#include "kernelgate/stream_carrier.h"
#include "worker/streams/released_gateway.h"

struct stream *call_accept_stream(struct call *call, json_t *fields, const void *payload, size_t size,
                                  const struct stream_handlers *handlers, void *context)
{
    const char *peer = json_get_text(call->request, "stream");
    struct stream *stand_in = peer ? NULL : released_gateway_stand_in(call, fields, size);
    struct stream *stream = stream_accept(call_streams(call), call_user(call),
                                          peer ? peer : stream_name(stand_in), handlers, context);
    if (stand_in)
        stream_connect(stand_in, stream_name(stream), fields, NULL, 0);
    json_object_set_new(fields, "stream", json_string(stream_name(stream)));
    call_reply_payload(call, fields, payload ? payload : "", size);
    return stream;
}

void fail_broken_transfer(struct failure *failure)
{
    failure_set(failure, FAILURE_CONFLICT, "The transfer broke off: it stood still, or the session moved.");
    failure_hint(failure, "Start it again; no file was changed.");
}
