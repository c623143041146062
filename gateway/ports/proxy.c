/*
 * Each request has a stream, and so a connection to the server, of its own. Its head goes with the request
 * that opens the stream. The reply is parsed and framed anew, so the server cannot answer a later request on
 * the client's connection. After a 101, bytes pass unread both ways.
 *
 * A failure before the reply has begun is a 502. One after that cuts the reply short, as the client can see.
 */
#include "gateway/ports/proxy.h"

#include <stdlib.h>

#include "gateway/auth/caller.h"
#include "gateway/http/dispatch.h"
#include "gateway/http/parser.h"
#include "gateway/http/relay.h"
#include "gateway/hub/hub.h"
#include "gateway/ports/heads.h"
#include "gateway/ports/own_tokens.h"
#include "kernelgate/memory.h"
#include "kernelgate/stream.h"
#include "kernelgate/text.h"

struct proxy {
    struct http_request *request;
    struct stream *stream;
    struct buffer unsent;       /* Of the request's body. */
    struct http_parser *parser; /* NULL after a 101. */
    int interim_replies;
};

enum {
    MAX_INTERIM_REPLIES = 100
};

void port_proxy_refuse(struct http_request *request, const struct failure *failure)
{
    int status = failure->code == FAILURE_UNAVAILABLE ? 502 : failure_http_status(failure->code);
    if (!http_header_lists(request, "accept", "text/html")) {
        http_fail_as(request, status, failure);
        return;
    }
    struct buffer text = {0};
    buffer_printf(&text, "%s\n%s\n", failure->message, failure->hint);
    http_reply(request, status, "text/plain; charset=utf-8", text.data, text.size);
    buffer_free(&text);
}

/* Gives the request, which has yet to be finished. */
static struct http_request *proxy_free(struct proxy *proxy)
{
    struct http_request *request = proxy->request;
    stream_close(proxy->stream, NULL);
    http_parser_free(proxy->parser);
    buffer_free(&proxy->unsent);
    free(proxy);
    return request;
}

static void fail_bad_reply(struct proxy *proxy, const char *problem)
{
    struct failure failure;
    failure_set(&failure, FAILURE_UNAVAILABLE,
                "The server on port %d of the session gave no valid reply: %s.", proxy->request->caller->port,
                problem);
    failure_hint(&failure, "It must speak HTTP/1 without TLS. Its own output may say more.");
    http_fail(proxy_free(proxy), &failure);
}

static void send_unsent(void *context)
{
    struct proxy *proxy = context;
    stream_offer(proxy->stream, (int64_t)proxy->unsent.size);
    for (size_t room; (room = stream_room(proxy->stream)) > 0;) {
        stream_write(proxy->stream, 0, proxy->unsent.data, room);
        buffer_consume(&proxy->unsent, room);
    }
    if (proxy->unsent.size >= STREAM_WINDOW_BYTES)
        http_pause_body(proxy->request);
    else
        http_resume_body(proxy->request);
    if (proxy->unsent.size == 0)
        buffer_free(&proxy->unsent);
}

static void on_body(void *context, const char *data, size_t size)
{
    struct proxy *proxy = context;
    bool chunked = http_content_length(proxy->request) < 0;
    if (chunked)
        buffer_printf(&proxy->unsent, "%zx\r\n", size);
    buffer_append(&proxy->unsent, data, size);
    if (chunked)
        buffer_append_text(&proxy->unsent, "\r\n");
    send_unsent(proxy);
}

static void on_body_end(void *context)
{
    if (http_content_length(((struct proxy *)context)->request) < 0)
        on_body(context, "", 0);
}

static void pass_to_client(struct proxy *proxy, const char *data, size_t size)
{
    if (size > 0 && !http_write(proxy->request, data, size))
        stream_pause(proxy->stream);
}

static void on_drain(void *context)
{
    stream_resume(((struct proxy *)context)->stream);
}

static void on_gone(void *proxy)
{
    http_abort(proxy_free(proxy));
}

static void expect_reply(struct proxy *proxy)
{
    http_parser_free(proxy->parser);
    proxy->parser = http_parser_new_for_reply(text_equal(proxy->request->method, "HEAD"));
}

/* Begins the client's reply, unless this is only an interim one. Gives what is wrong, or NULL. */
static const char *take_head(struct proxy *proxy)
{
    struct http_request *request = proxy->request;
    struct http_head head = http_parser_take_head(proxy->parser);
    const char *problem = NULL;
    if (head.status == 101 && heads_wants_upgrade(request)) {
        http_parser_free(proxy->parser);
        proxy->parser = NULL;
        heads_copy_reply(request, head.headers);
        http_switch_protocols(request, "websocket");
        http_read_body(request, on_body, on_body_end, proxy);
    } else if (head.status < 100 || head.status == 101 || head.status > 599) {
        problem = "its status cannot be passed on";
    } else if (head.status < 200) {
        problem = ++proxy->interim_replies > MAX_INTERIM_REPLIES ? "it sent only interim replies" : NULL;
        expect_reply(proxy);
    } else {
        heads_copy_reply(request, head.headers);
        http_begin_relayed(request, head.status, head.content_length);
    }
    http_head_free(&head);
    return problem;
}

static void on_data(void *context, int tag, const char *data, size_t size)
{
    struct proxy *proxy = context;
    while (size > 0 && proxy->parser) {
        struct buffer body = {0};
        size_t used = 0;
        enum parse_step step = http_parser_feed(proxy->parser, data, size, &used, &body);
        data += used;
        size -= used;
        pass_to_client(proxy, body.data, body.size);
        buffer_free(&body);

        const char *problem = NULL;
        if (step == PARSE_BROKEN)
            problem = http_parser_error(proxy->parser);
        else if (step == PARSE_TOO_LARGE)
            problem = "its headers are too large";
        else if (step != PARSE_MORE && !http_has_begun(proxy->request))
            problem = take_head(proxy);
        if (problem) {
            fail_bad_reply(proxy, problem);
            return;
        }
        if (step == PARSE_COMPLETE && proxy->parser && http_has_begun(proxy->request)) {
            http_end(proxy_free(proxy));
            return;
        }
    }
    pass_to_client(proxy, data, size);
}

static void on_closed(void *context, const struct failure *failure)
{
    struct proxy *proxy = context;
    proxy->stream = NULL;
    if (failure)
        http_fail(proxy_free(proxy), failure);
    else if (!proxy->parser || http_parser_ends_at_close(proxy->parser))
        http_end(proxy_free(proxy));
    else
        fail_bad_reply(proxy, "it closed the connection");
}

static void start(struct http_request *request, const json_t *withheld)
{
    static const struct stream_handlers handlers = {
        .on_data = on_data, .on_room = send_unsent, .on_closed = on_closed};
    if (http_is_gone(request)) {
        http_abort(request);
        return;
    }
    const struct caller *caller = request->caller;
    struct proxy *proxy = memory_new(sizeof *proxy);
    proxy->request = request;
    expect_reply(proxy);

    struct buffer head = {0};
    heads_write_request(request, withheld, &head);
    json_t *connect =
        json_pack("{ss ss si}", "type", "port_connect", "session", caller->session, "port", caller->port);
    proxy->stream =
        hub_open_stream(request->gateway->hub, caller, connect, head.data, head.size, &handlers, proxy);
    json_decref(connect);
    buffer_free(&head);

    http_on_gone(request, on_gone, proxy);
    http_on_drain(request, on_drain, proxy);
    if (http_content_length(request) != 0)
        http_read_body(request, on_body, on_body_end, proxy);
}

void port_proxy_serve(struct http_request *request)
{
    own_tokens_find(request, start);
}
