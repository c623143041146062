/* Input for a command or a terminal: one piece, or a Connect stream of them, each passed on before the next.
 */
#include "gateway/doors/e2b/e2b.h"

#include <sys/param.h>

#include "gateway/doors/e2b/connect.h"
#include "kernelgate/memory.h"

enum {
    PIECE_BYTES = 256 * 1024
};

struct feed {
    struct http_request *request;
    struct hub_call *call;
    struct buffer frames, bytes; /* Those not yet read, and of the last one's input what is not yet sent. */
    json_int_t pid;
    bool body_ended;
};

static int decode_input(const json_t *message, struct buffer *bytes, struct failure *failure)
{
    const json_t *input = json_object_get(message, "input");
    const char *text = json_get_text(input, json_object_get(input, "pty") ? "pty" : "stdin");
    if (text && base64_append_decoded(bytes, text, strlen(text)))
        return 0;
    return failure_set(failure, FAILURE_BAD_REQUEST, "input.stdin or input.pty must be base64.");
}

static struct hub_call *send_input(struct http_request *request, json_int_t pid, const char *data,
                                   size_t size, bool close, hub_payload_callback *done, void *context)
{
    json_t *message = e2b_process_message(request, "command_input", pid);
    json_object_set_new(message, "close", json_boolean(close));
    struct hub_call *call = hub_request_payload(request->gateway->hub, request->caller, message,
                                                data ? data : "", size, done, context);
    json_decref(message);
    return call;
}

static void on_sent(void *context, json_t *ok, const char *payload, size_t size,
                    const struct failure *failure)
{
    e2b_on_empty_object(context, ok, failure);
}

void e2b_send_input(struct http_request *request)
{
    struct buffer bytes = {0};
    struct failure failure;
    if (decode_input(request->json, &bytes, &failure) != 0)
        http_fail(request, &failure);
    else if (bytes.size > BUS_MAX_PAYLOAD_BYTES)
        http_refuse(request, FAILURE_TOO_LARGE, "Send standard input in pieces of at most %d bytes.",
                    BUS_MAX_PAYLOAD_BYTES);
    else
        send_input(request, e2b_pid_in(request->json), bytes.data, bytes.size, false, on_sent, request);
    buffer_free(&bytes);
}

void e2b_close_input(struct http_request *request)
{
    send_input(request, e2b_pid_in(request->json), NULL, 0, true, on_sent, request);
}

static void feed_end(struct feed *feed, const struct failure *failure)
{
    hub_cancel(feed->call);
    http_begin(feed->request, 200, CONNECT_MEDIA_TYPE, -1);
    if (!failure)
        e2b_send_message(feed->request, json_object());
    e2b_end_stream(feed->request, failure ? e2b_rpc_error(failure) : NULL);
    buffer_free(&feed->frames);
    buffer_free(&feed->bytes);
    free(feed);
}

static int read_frame(struct feed *feed, size_t size, struct failure *failure)
{
    json_t *message = connect_parse_request(feed->frames.data, size, failure);
    if (!message)
        return failure->code;
    buffer_consume(&feed->frames, size);
    const json_t *start = json_object_get(message, "start"), *data = json_object_get(message, "data");
    if (start)
        feed->pid = e2b_pid_in(start);
    int rv = data ? decode_input(data, &feed->bytes, failure) : 0;
    json_decref(message);
    return rv;
}

static void pump(struct feed *feed);

static void on_piece_sent(void *context, json_t *ok, const char *payload, size_t size,
                          const struct failure *failure)
{
    struct feed *feed = context;
    feed->call = NULL;
    if (failure) {
        feed_end(feed, failure);
        return;
    }
    http_resume_body(feed->request);
    pump(feed);
}

static void pump(struct feed *feed)
{
    struct failure failure = {0};
    while (feed->bytes.size == 0) {
        size_t size = connect_frame_size(feed->frames.data, feed->frames.size);
        if (size > REQUEST_MAX_BYTES) {
            failure_set(&failure, FAILURE_TOO_LARGE, "One message holds at most %d bytes.",
                        REQUEST_MAX_BYTES);
            feed_end(feed, &failure);
            return;
        }
        if (size > feed->frames.size && !feed->body_ended)
            return;
        if (feed->frames.size == 0 || read_frame(feed, MIN(size, feed->frames.size), &failure) != 0) {
            feed_end(feed, feed->frames.size == 0 && !failure.code ? NULL : &failure);
            return;
        }
    }
    size_t size = MIN(feed->bytes.size, PIECE_BYTES);
    feed->call = send_input(feed->request, feed->pid, feed->bytes.data, size, false, on_piece_sent, feed);
    buffer_consume(&feed->bytes, size);
    http_pause_body(feed->request);
}

static void on_body(void *context, const char *data, size_t size)
{
    struct feed *feed = context;
    buffer_append(&feed->frames, data, size);
    pump(feed);
}

static void on_body_end(void *context)
{
    struct feed *feed = context;
    feed->body_ended = true;
    pump(feed);
}

static void on_gone(void *context)
{
    struct failure failure;
    failure_set(&failure, FAILURE_UNAVAILABLE, "The connection is ending.");
    feed_end(context, &failure);
}

void e2b_stream_input(struct http_request *request)
{
    struct feed *feed = memory_new(sizeof *feed);
    feed->request = request;
    http_on_gone(request, on_gone, feed);
    http_read_body(request, on_body, on_body_end, feed);
}
