/* A request's way to its handler: check the head, dispatch, read the body. And its end, whoever causes it. */
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "gateway/http/internal.h"
#include "gateway/http/server.h"
#include "kernelgate/memory.h"

static void exchange_free(struct exchange *exchange)
{
    deferred_cancel(&exchange->report_gone);
    if (exchange->on_free)
        exchange->on_free(exchange->free_arg);
    buffer_free(&exchange->request.body);
    buffer_free(&exchange->reply_headers);
    json_decref(exchange->request.json);
    json_decref(exchange->params);
    json_decref(exchange->texts);
    target_free(&exchange->target);
    free(exchange->bad_target);
    http_head_free(&exchange->head);
    free(exchange);
}

void exchange_finish(struct exchange *exchange)
{
    struct connection *connection = exchange->connection;
    if (connection) {
        assert(connection->exchange == exchange);
        connection->exchange = NULL;
        connection->read_deadline_ms = 0;
        connection->ending |= !exchange->head.keep_alive;
        http_parser_free(connection->parser);
        connection->parser = NULL;
        http_connection_wake(connection);
    }
    exchange_free(exchange);
}

static void report_gone(struct deferred *deferred)
{
    struct exchange *exchange = CONTAINER_OF(deferred, struct exchange, report_gone);
    http_callback on_gone = exchange->on_gone;
    exchange->on_gone = NULL;
    if (on_gone)
        on_gone(exchange->gone_arg);
}

void exchange_abandon(struct exchange *exchange)
{
    exchange->connection->exchange = NULL;
    exchange->connection = NULL;
    if (exchange->phase == PHASE_READING)
        exchange_free(exchange);
    else
        deferred_start(exchange->request.gateway->loop, &exchange->report_gone, report_gone);
}

void http_on_gone(struct http_request *request, http_callback on_gone, void *arg)
{
    struct exchange *exchange = exchange_of(request);
    exchange->on_gone = on_gone;
    exchange->gone_arg = arg;
    if (!exchange->connection)
        deferred_start(request->gateway->loop, &exchange->report_gone, report_gone);
}

bool http_is_gone(const struct http_request *request)
{
    return !exchange_of(request)->connection;
}

void http_on_free(struct http_request *request, http_callback on_free, void *arg)
{
    struct exchange *exchange = exchange_of(request);
    assert(!exchange->on_free);
    exchange->on_free = on_free;
    exchange->free_arg = arg;
}

void http_cut_off(struct http_request *request, const struct failure *failure)
{
    struct connection *connection = exchange_of(request)->connection;
    if (connection)
        http_connection_refuse(connection, failure_http_status(failure->code), failure);
}

/* The parser joins repeated headers with a comma, which no host's name holds. */
static int check_host(const struct exchange *exchange, struct failure *failure)
{
    const char *host = http_header(&exchange->request, "host");
    if (!host ? exchange->head.http_1_0 : !strpbrk(host, ", \t/\\@?#"))
        return 0;
    return failure_set(failure, FAILURE_BAD_REQUEST, "A request needs one Host header, with a host's name.");
}

void exchange_start(struct connection *connection, bool body_complete)
{
    struct exchange *exchange = memory_new(sizeof *exchange);
    struct http_request *request = &exchange->request;
    assert(!connection->exchange);
    connection->exchange = exchange;
    exchange->connection = connection;
    exchange->head = http_parser_take_head(connection->parser);
    exchange->body_complete = body_complete;
    exchange->params = json_object();
    exchange->texts = json_object();
    exchange->peer = connection->peer;
    request->gateway = connection->server->gateway;
    request->method = exchange->head.method;

    struct failure failure;
    if (target_parse(&exchange->target, exchange->head.target, connection->server->prefix, &failure) != 0)
        exchange->bad_target = (struct failure *)memory_copy(&failure, sizeof failure);
    request->path = exchange->target.path;
    request->query = exchange->target.query;
    if (check_host(exchange, &failure) != 0) {
        http_fail(request, &failure);
        return;
    }
    connection->server->on_request(request);
}

int http_check_target(const struct http_request *request, struct failure *failure)
{
    const struct failure *bad = exchange_of(request)->bad_target;
    if (bad)
        *failure = *bad;
    return bad ? bad->code : 0;
}

const struct target *http_target(const struct http_request *request)
{
    return &exchange_of(request)->target;
}

void http_bind_params(struct http_request *request, const char *pattern)
{
    target_match(http_target(request), pattern, exchange_of(request)->params);
}

static int check_body_size(const struct exchange *exchange, uint64_t size, struct failure *failure)
{
    size_t limit = exchange->max_body_bytes;
    if (size > limit)
        return failure_set(failure, FAILURE_TOO_LARGE, "The request's body passes the limit of %zu bytes.",
                           limit);
    return 0;
}

/* llhttp undoes `chunked` and passes over any coding before it, which would leave the body packed. */
int http_check_coding(const struct http_request *request, struct failure *failure)
{
    const char *coding = http_header(request, "transfer-encoding");
    if (coding && strcasecmp(coding, "chunked") != 0)
        return failure_set(failure, FAILURE_BAD_REQUEST,
                           "The only Transfer-Encoding that is taken is chunked.");
    return 0;
}

static void run_handler(struct exchange *exchange)
{
    assert(exchange->phase != PHASE_HANDLING);
    exchange->phase = PHASE_HANDLING;
    exchange->handle(&exchange->request);
}

static void invite_body(struct exchange *exchange)
{
    if (!exchange->connection)
        return;
    if (!exchange->body_complete && !exchange->begun && !exchange->head.http_1_0 &&
        http_header_lists(&exchange->request, "expect", "100-continue"))
        buffer_append_text(&exchange->connection->output, "HTTP/1.1 100 Continue\r\n\r\n");
    http_connection_wake(exchange->connection);
}

void http_serve(struct http_request *request, http_handler handle, bool streamed, size_t max_body_bytes)
{
    struct exchange *exchange = exchange_of(request);
    assert(exchange->phase == PHASE_DISPATCHING && exchange->connection);
    exchange->handle = handle;
    exchange->max_body_bytes = max_body_bytes;
    struct failure failure;
    uint64_t announced = exchange->head.content_length > 0 ? exchange->head.content_length : 0;
    if (check_body_size(exchange, announced, &failure) != 0) {
        http_fail(request, &failure);
        return;
    }
    if (streamed || exchange->body_complete) {
        run_handler(exchange);
        return;
    }
    exchange->phase = PHASE_READING;
    invite_body(exchange);
}

void http_read_body(struct http_request *request, void (*on_data)(void *arg, const char *data, size_t size),
                    http_callback on_end, void *arg)
{
    struct exchange *exchange = exchange_of(request);
    exchange->on_body = on_data;
    exchange->on_body_end = on_end;
    exchange->body_arg = arg;
    invite_body(exchange);
}

void http_pause_body(struct http_request *request)
{
    exchange_of(request)->body_paused = true;
}

void http_resume_body(struct http_request *request)
{
    struct exchange *exchange = exchange_of(request);
    exchange->body_paused = false;
    if (exchange->connection)
        http_connection_wake(exchange->connection);
}

bool exchange_wants_body(const struct exchange *exchange)
{
    return exchange->phase == PHASE_READING || (exchange->on_body_end && !exchange->body_paused);
}

void exchange_take_body(struct exchange *exchange, size_t new_bytes)
{
    struct failure failure;
    exchange->body_bytes += new_bytes;
    if (check_body_size(exchange, exchange->body_bytes, &failure) != 0) {
        if (exchange->phase == PHASE_READING) {
            exchange->phase = PHASE_HANDLING;
            http_fail(&exchange->request, &failure);
        } else {
            http_connection_refuse(exchange->connection, failure_http_status(failure.code), &failure);
        }
    } else if (exchange->phase == PHASE_READING) {
        if (exchange->body_complete)
            run_handler(exchange);
    } else if (new_bytes > 0) {
        /* The handler may finish the request while it still reads the piece. */
        struct buffer piece = exchange->request.body;
        exchange->request.body = (struct buffer){0};
        exchange->on_body(exchange->body_arg, piece.data, piece.size);
        buffer_free(&piece);
    } else if (exchange->body_complete) {
        http_callback on_end = exchange->on_body_end;
        exchange->on_body_end = NULL;
        on_end(exchange->body_arg);
    }
}

int http_hand_over(struct http_request *request, struct buffer *unread)
{
    struct exchange *exchange = exchange_of(request);
    struct connection *connection = exchange->connection;
    if (!connection || request->gateway->stopping) {
        http_refuse(request, FAILURE_UNAVAILABLE, "This gateway is stopping.");
        return -1;
    }
    if (connection->is_visitor) {
        struct failure failure;
        capacity_fail_full(connection->server, &failure);
        http_fail(request, &failure);
        return -1;
    }
    uv_os_fd_t original = -1;
    uv_fileno((uv_handle_t *)&connection->socket, &original);
    int descriptor = fcntl(original, F_DUPFD_CLOEXEC, 0);
    if (descriptor < 0) {
        http_refuse(request, FAILURE_NO_CAPACITY, "This gateway can take no more sockets: %s.",
                    strerror(errno));
        return -1;
    }
    if (connection->input.size > 0)
        buffer_append(unread, connection->input.data, connection->input.size);
    exchange_finish(exchange);
    http_connection_close(connection);
    return descriptor;
}
