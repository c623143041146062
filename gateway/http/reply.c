/* Writing a reply, whole or in pieces, into the connection's output. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "gateway/http/internal.h"
#include "kernelgate/memory.h"
#include "kernelgate/metrics.h"
#include "kernelgate/text.h"

enum {
    BEHIND_BYTES = 256 * 1024,
    MAX_OUTPUT_BYTES = 256 * 1024 * 1024
};

static struct metric replies = {
    .name = "kernelgate_http_replies_total", .help = "HTTP replies, by status.", .label = "status"};

static const struct {
    int status;
    const char *phrase;
} phrases[] = {
    {101, "Switching Protocols"},
    {200, "OK"},
    {201, "Created"},
    {202, "Accepted"},
    {204, "No Content"},
    {206, "Partial Content"},
    {301, "Moved Permanently"},
    {302, "Found"},
    {303, "See Other"},
    {304, "Not Modified"},
    {307, "Temporary Redirect"},
    {308, "Permanent Redirect"},
    {400, "Bad Request"},
    {401, "Unauthorized"},
    {403, "Forbidden"},
    {404, "Not Found"},
    {405, "Method Not Allowed"},
    {408, "Request Timeout"},
    {409, "Conflict"},
    {412, "Precondition Failed"},
    {413, "Content Too Large"},
    {422, "Unprocessable Content"},
    {429, "Too Many Requests"},
    {431, "Request Header Fields Too Large"},
    {500, "Internal Server Error"},
    {501, "Not Implemented"},
    {502, "Bad Gateway"},
    {503, "Service Unavailable"},
};

static void append_status_and_date(struct buffer *out, int status)
{
    const char *phrase = "";
    for (size_t i = 0; i < COUNT_OF(phrases); i++) {
        if (phrases[i].status == status)
            phrase = phrases[i].phrase;
    }
    char label[16];
    snprintf(label, sizeof label, "%d", status);
    metric_add(&replies, label, 1);

    /* The names are English, as HTTP wants, because the process never sets a locale. */
    char date[32];
    time_t now = time(NULL);
    strftime(date, sizeof date, "%a, %d %b %Y %H:%M:%S GMT", gmtime_r(&now, &(struct tm){0}));
    buffer_printf(out, "HTTP/1.1 %d %s\r\nDate: %s\r\n", status, phrase, date);
}

void http_set_header(struct http_request *request, const char *name, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *value = text_vformat(format, arguments);
    va_end(arguments);
    for (char *at = value; *at != '\0'; at++) {
        if ((unsigned char)*at < ' ' || *at == '\x7f')
            *at = ' ';
    }
    buffer_printf(&exchange_of(request)->reply_headers, "%s: %s\r\n", name, value);
    free(value);
}

static void set_default_header(struct http_request *request, const char *name, const char *value)
{
    const struct buffer *headers = &exchange_of(request)->reply_headers;
    size_t length = strlen(name);
    for (const char *line = headers->data; line && *line != '\0'; line = strchr(line, '\n') + 1) {
        if (strncasecmp(line, name, length) == 0 && line[length] == ':')
            return;
    }
    http_set_header(request, name, "%s", value);
}

static bool is_head(const struct exchange *exchange)
{
    return strcmp(exchange->request.method, "HEAD") == 0;
}

static void append_head(struct exchange *exchange, int status)
{
    struct buffer *out = &exchange->connection->output;
    append_status_and_date(out, status);
    buffer_append(out, exchange->reply_headers.data, exchange->reply_headers.size);
    buffer_append_text(out, "\r\n");
}

static void send_head(struct exchange *exchange, int status, const char *content_type, int64_t length)
{
    struct http_request *request = &exchange->request;
    exchange->begun = true;
    exchange->chunked = length < 0 && !exchange->head.http_1_0;
    /* What is left of an unread body would be taken for the next request. */
    if (!exchange->body_complete || request->gateway->stopping)
        exchange->head.keep_alive = false;
    if (!exchange->connection)
        return;

    if (content_type)
        set_default_header(request, "Content-Type", content_type);
    if (exchange->chunked)
        http_set_header(request, "Transfer-Encoding", "chunked");
    else if (length >= 0 && status != 204 && status != 304)
        http_set_header(request, "Content-Length", "%" PRId64, length);
    if (length < 0)
        set_default_header(request, "X-Accel-Buffering", "no");
    if (!exchange->head.keep_alive)
        http_set_header(request, "Connection", "close");
    if (!exchange->relayed) {
        if (status == 401)
            set_default_header(request, "WWW-Authenticate", "Bearer");
        set_default_header(request, "Cache-Control", "no-store");
        set_default_header(request, "X-Content-Type-Options", "nosniff");
    }
    append_head(exchange, status);
}

void http_reply(struct http_request *request, int status, const char *content_type, const void *data,
                size_t size)
{
    struct exchange *exchange = exchange_of(request);
    send_head(exchange, status, content_type, (int64_t)size);
    if (exchange->connection && size > 0 && !is_head(exchange))
        buffer_append(&exchange->connection->output, data, size);
    exchange_finish(exchange);
}

void reply_with_buffer(struct exchange *exchange, int status, const char *content_type, struct buffer *body)
{
    send_head(exchange, status, content_type, (int64_t)body->size);
    if (exchange->connection && !is_head(exchange))
        buffer_move(&exchange->connection->output, body);
    exchange_finish(exchange);
}

static json_t *failure_body(const struct failure *failure)
{
    return json_pack("{so}", "error", failure_to_json(failure));
}

void reply_append_refusal(struct buffer *out, int status, const struct failure *failure)
{
    struct buffer text = {0};
    json_t *body = failure_body(failure);
    json_append(&text, body);
    json_decref(body);
    append_status_and_date(out, status);
    buffer_printf(out, "Content-Type: application/json\r\nContent-Length: %zu\r\nConnection: close\r\n\r\n%s",
                  text.size, text.data);
    buffer_free(&text);
}

void http_fail_as(struct http_request *request, int status, const struct failure *failure)
{
    if (failure_retryable(failure->code))
        set_default_header(request, "Retry-After", "1");
    http_reply_json(request, status, failure_body(failure));
}

void http_set_refuser(struct http_request *request, http_refuser refuse)
{
    exchange_of(request)->refuse = refuse;
}

void http_fail(struct http_request *request, const struct failure *failure)
{
    const struct exchange *exchange = exchange_of(request);
    if (exchange->begun)
        http_abort(request);
    else if (exchange->refuse)
        exchange->refuse(request, failure);
    else
        http_fail_as(request, failure_http_status(failure->code), failure);
}

void http_refuse(struct http_request *request, enum failure_code code, const char *format, ...)
{
    struct failure failure;
    char message[2 * sizeof failure.message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    failure_set(&failure, code, "%s", message);
    http_fail(request, &failure);
}

void http_begin(struct http_request *request, int status, const char *content_type, int64_t length)
{
    struct exchange *exchange = exchange_of(request);
    /* HEAD gets no body. Tell the handler that the client has gone, so that it does not make one. */
    exchange->head.keep_alive &= !is_head(exchange);
    exchange->reply_bytes_left = length;
    exchange->replied_at_ms = uv_now(request->gateway->loop);
    send_head(exchange, status, content_type, length);
    if (exchange->connection && is_head(exchange))
        http_connection_end(exchange->connection);
    else if (exchange->connection)
        http_connection_wake(exchange->connection);
}

void http_begin_relayed(struct http_request *request, int status, int64_t length)
{
    exchange_of(request)->relayed = true;
    http_begin(request, status, NULL, status == 204 || status == 304 ? 0 : length);
}

void http_switch_protocols(struct http_request *request, const char *protocol)
{
    struct exchange *exchange = exchange_of(request);
    exchange->begun = exchange->switched = true;
    exchange->body_complete = exchange->head.keep_alive = false;
    if (!exchange->connection)
        return;
    http_set_header(request, "Connection", "Upgrade");
    http_set_header(request, "Upgrade", "%s", protocol);
    append_head(exchange, 101);
    http_connection_wake(exchange->connection);
}

bool http_has_begun(const struct http_request *request)
{
    return exchange_of(request)->begun;
}

bool http_write(struct http_request *request, const void *data, size_t size)
{
    struct exchange *exchange = exchange_of(request);
    struct connection *connection = exchange->connection;
    if (!connection)
        return false;
    if (connection->output.size > MAX_OUTPUT_BYTES) {
        http_connection_close(connection);
        return false;
    }
    if (size > 0 && exchange->chunked)
        buffer_printf(&connection->output, "%zx\r\n", size);
    if (size > 0)
        buffer_append(&connection->output, data, size);
    if (size > 0 && exchange->chunked)
        buffer_append_text(&connection->output, "\r\n");

    exchange->reply_bytes_left -= (int64_t)size;
    exchange->replied_at_ms = uv_now(request->gateway->loop);
    exchange->behind |= connection->output.size > BEHIND_BYTES;
    http_connection_wake(connection);
    return !exchange->behind;
}

bool http_write_event(struct http_request *request, const char *id, const char *name, const char *data,
                      size_t size)
{
    struct buffer event = {0};
    if (id)
        buffer_printf(&event, "id: %s\n", id);
    if (name)
        buffer_printf(&event, "event: %s\n", name);
    buffer_append_text(&event, "data: ");
    buffer_append(&event, data, size);
    buffer_append_text(&event, "\n\n");
    bool keeping_up = http_write(request, event.data, event.size);
    buffer_free(&event);
    return keeping_up;
}

void http_on_drain(struct http_request *request, http_callback on_drain, void *arg)
{
    exchange_of(request)->on_drain = on_drain;
    exchange_of(request)->drain_arg = arg;
}

void http_keep_alive(struct http_request *request, uint64_t interval_ms, const char *filler)
{
    struct exchange *exchange = exchange_of(request);
    exchange->filler = filler;
    exchange->filler_interval_ms = interval_ms;
    if (exchange->connection)
        http_connection_wake(exchange->connection);
}

void http_end(struct http_request *request)
{
    struct exchange *exchange = exchange_of(request);
    if (exchange->connection && exchange->chunked)
        buffer_append_text(&exchange->connection->output, "0\r\n\r\n");
    else if (exchange->reply_bytes_left != 0)
        exchange->head.keep_alive = false;
    exchange_finish(exchange);
}

void http_abort(struct http_request *request)
{
    exchange_of(request)->head.keep_alive = false;
    exchange_finish(exchange_of(request));
}
