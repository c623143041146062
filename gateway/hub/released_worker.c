#include "gateway/hub/released_worker.h"

#include <stdlib.h>
#include <sys/param.h>

#include "gateway/hub/internal.h"
#include "kernelgate/crypto.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

struct stand_in {
    struct hub *hub;
    struct caller caller;
    json_t *request;
    struct hub_call *call; /* One at a time, so that chunks stay in order. */
    struct stream *stream;
    int64_t offset;      /* For the next request. */
    struct buffer bytes; /* Not yet passed on: to the worker in an upload, and otherwise from it. */
    int tag;
    bool has_all;   /* The upload's last byte has arrived. */
    json_t *result; /* From the worker's last reply. */
    bool has_ended;
};

static bool is_type(const json_t *request, const char *type)
{
    return text_equal(json_get_text(request, "type"), type);
}

void released_worker_prepare(json_t *request)
{
    if (!is_type(request, "file_read") && !is_type(request, "file_write"))
        return;
    char id[25];
    crypto_random_hex(id, sizeof id);
    json_object_set_new(request, "transfer", json_string(id));
    json_object_set_new(request, "offset", json_integer(0));
}

/* NULL unless the reply is the last of its series. */
static json_t *result_in(const json_t *request, json_t *reply)
{
    if (is_type(request, "command_read"))
        return json_object_get(reply, "exit");
    return json_get_flag(is_type(request, "file_write") ? request : reply, "last", true) ? reply : NULL;
}

static void stand_in_free(struct stand_in *stand_in)
{
    json_decref(stand_in->request);
    json_decref(stand_in->result);
    buffer_free(&stand_in->bytes);
    free(stand_in);
}

static void on_reply(void *context, json_t *reply, const char *payload, size_t size,
                     const struct failure *failure);

static void ask(struct stand_in *stand_in, size_t size)
{
    json_object_set_new(stand_in->request, "offset", json_integer(stand_in->offset));
    stand_in->call = hub_request_payload(stand_in->hub, &stand_in->caller, stand_in->request,
                                         stand_in->bytes.data, size, on_reply, stand_in);
    buffer_consume(&stand_in->bytes, size);
    stand_in->offset += (int64_t)size;
}

static void write_chunk(struct stand_in *stand_in)
{
    size_t size = MIN(stand_in->bytes.size, STREAM_WINDOW_BYTES);
    json_object_set_new(stand_in->request, "last",
                        json_boolean(stand_in->has_all && size == stand_in->bytes.size));
    if (size > 0 || stand_in->has_all)
        ask(stand_in, size);
    if (stand_in->bytes.size == 0)
        stream_resume(stand_in->stream);
}

static void advance(void *context)
{
    struct stand_in *stand_in = context;
    if (stand_in->call || stand_in->has_ended)
        return;
    if (is_type(stand_in->request, "file_write") && !stand_in->result) {
        write_chunk(stand_in);
        return;
    }
    stream_offer(stand_in->stream, (int64_t)stand_in->bytes.size);
    for (size_t room; (room = stream_room(stand_in->stream)) > 0; buffer_consume(&stand_in->bytes, room))
        stream_write(stand_in->stream, stand_in->tag, stand_in->bytes.data, room);
    stand_in->has_ended = stand_in->bytes.size == 0 && stand_in->result;
    if (stand_in->has_ended)
        stream_end(stand_in->stream, stand_in->result);
    else if (stand_in->bytes.size == 0)
        ask(stand_in, 0);
}

static void on_reply(void *context, json_t *reply, const char *payload, size_t size,
                     const struct failure *failure)
{
    struct stand_in *stand_in = context;
    stand_in->call = NULL;
    if (failure) {
        stream_close(stand_in->stream, failure);
        stand_in_free(stand_in);
        return;
    }
    buffer_append(&stand_in->bytes, payload, size);
    stand_in->tag = text_equal(json_get_text(reply, "name"), "stderr");
    stand_in->offset = json_get_integer(reply, "next", stand_in->offset + (int64_t)size);
    stand_in->result = json_incref(result_in(stand_in->request, reply));
    advance(stand_in);
}

static void on_data(void *context, int tag, const char *data, size_t size)
{
    struct stand_in *stand_in = context;
    buffer_append(&stand_in->bytes, data, size);
    stream_pause(stand_in->stream);
    advance(stand_in);
}

static void on_end(void *context, json_t *result)
{
    ((struct stand_in *)context)->has_all = true;
    advance(context);
}

static void on_closed(void *context, const struct failure *failure)
{
    struct stand_in *stand_in = context;
    json_t *request = stand_in->request;
    bool is_command = is_type(request, "command_read");
    hub_cancel(stand_in->call);
    if (is_command)
        json_object_set_new(request, "leave", json_true());
    else
        json_object_set_new(request, "type", json_string("file_abort"));
    /* A command's reader whose stream failed may come back. */
    if (!stand_in->result && !(is_command && failure))
        hub_request(stand_in->hub, &stand_in->caller, request, NULL, NULL);
    stand_in_free(stand_in);
}

struct stream *released_worker_stand_in(struct hub *hub, const struct caller *caller, json_t *request,
                                        size_t sent_bytes, json_t *reply, const char *payload, size_t size,
                                        const char *peer)
{
    static const struct stream_handlers handlers = {
        .on_data = on_data, .on_room = advance, .on_end = on_end, .on_closed = on_closed};
    if (!is_type(request, "command_read") && result_in(request, reply))
        return NULL;
    struct stand_in *stand_in = memory_new(sizeof *stand_in);
    *stand_in = (struct stand_in){
        .hub = hub, .caller = *caller, .request = json_copy(request), .offset = (int64_t)sent_bytes};
    json_object_del(stand_in->request, "stream");
    stand_in->stream = stream_accept(hub->streams, caller->user, peer, &handlers, stand_in);
    on_reply(stand_in, reply, payload, size, NULL);
    return stand_in->stream;
}
