/*
 * One client's socket. Every event only notes what happened; `pump` then does all that can be done: it
 * parses, feeds the exchange, writes, and sets the timer. The next request is read only when the last reply
 * has been written, so a client that sends without reading holds little, and an upgrade finds the socket
 * clean.
 */
#include <linux/sockios.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>

#include "gateway/http/address.h"
#include "gateway/http/internal.h"
#include "kernelgate/memory.h"

/* Read this long after the last reply: closing with bytes unread sends a reset, which can lose it. */
enum {
    LINGER_MS = 2000
};

static uint64_t now_ms(const struct connection *connection)
{
    return uv_now(connection->server->gateway->loop);
}

static void pump(struct connection *connection);

static void on_pump(struct deferred *deferred)
{
    pump(CONTAINER_OF(deferred, struct connection, pump));
}

void http_connection_wake(struct connection *connection)
{
    if (!connection->closing)
        deferred_start(connection->server->gateway->loop, &connection->pump, on_pump);
}

static void on_handle_closed(uv_handle_t *handle)
{
    struct connection *connection = handle->data;
    if (--connection->open_handles > 0)
        return;
    http_parser_free(connection->parser);
    buffer_free(&connection->input);
    buffer_free(&connection->output);
    buffer_free(&connection->writing);
    free(connection);
}

static void skip_sent_early(struct connection *connection)
{
    if (connection->sent_early > 0)
        buffer_consume(&connection->output, connection->sent_early);
    connection->sent_early = 0;
}

void http_connection_close(struct connection *connection)
{
    if (connection->closing)
        return;
    connection->closing = true;
    if (connection->exchange)
        exchange_abandon(connection->exchange);
    if (connection->output.size > 0 && connection->writing.size == 0) {
        skip_sent_early(connection);
        uv_buf_t last_words = uv_buf_init(connection->output.data, connection->output.size);
        uv_try_write((uv_stream_t *)&connection->socket, &last_words, 1);
    }
    deferred_cancel(&connection->pump);
    capacity_remove(connection);
    LIST_REMOVE(connection, link);
    connection->server->gateway->connections--;
    uv_close((uv_handle_t *)&connection->socket, on_handle_closed);
    uv_close((uv_handle_t *)&connection->timer, on_handle_closed);
}

void http_connection_end(struct connection *connection)
{
    connection->ending = true;
    connection->read_deadline_ms = 0;
    if (connection->exchange)
        exchange_abandon(connection->exchange);
    http_connection_wake(connection);
}

void http_connection_refuse(struct connection *connection, int status, const struct failure *failure)
{
    if (!connection->exchange || !connection->exchange->begun)
        reply_append_refusal(&connection->output, status, failure);
    http_connection_end(connection);
}

static enum parse_step parse(struct connection *connection, struct buffer *body)
{
    size_t used = 0;
    size_t size = connection->input.size < HTTP_READ_BYTES ? connection->input.size : HTTP_READ_BYTES;
    enum parse_step step = http_parser_feed(connection->parser, connection->input.data, size, &used, body);
    buffer_consume(&connection->input, used);

    struct failure failure;
    if (step == PARSE_BROKEN) {
        failure_set(&failure, FAILURE_BAD_REQUEST, "This is not valid HTTP/1.1: %s.",
                    http_parser_error(connection->parser));
        http_connection_refuse(connection, 400, &failure);
    } else if (step == PARSE_TOO_LARGE) {
        failure_set(&failure, FAILURE_TOO_LARGE, "The URL and headers pass %d bytes, or %d lines.",
                    HTTP_MAX_HEAD_BYTES, HTTP_MAX_HEADERS);
        http_connection_refuse(connection, 431, &failure);
    }
    return step;
}

static void read_head(struct connection *connection)
{
    if (!connection->parser) {
        connection->parser = http_parser_new();
        /* For the whole head, so that sending it a byte at a time gains nothing. */
        connection->read_deadline_ms = now_ms(connection) + connection->server->client_timeout_ms;
    }
    enum parse_step step = parse(connection, NULL);
    if (step != PARSE_HEAD && step != PARSE_COMPLETE)
        return;
    connection->read_deadline_ms = 0;
    exchange_start(connection, step == PARSE_COMPLETE);
}

static void read_body(struct connection *connection)
{
    struct exchange *exchange = connection->exchange;
    size_t size_before = exchange->request.body.size;
    if (exchange->switched) {
        buffer_move(&exchange->request.body, &connection->input);
    } else if (!exchange->body_complete) {
        exchange->body_complete = parse(connection, &exchange->request.body) == PARSE_COMPLETE;
        if (!connection->exchange)
            return;
    }
    connection->read_deadline_ms = 0;
    exchange_take_body(exchange, exchange->request.body.size - size_before);
}

static bool has_output(const struct connection *connection)
{
    return connection->output.size > 0 || connection->writing.size > 0;
}

static void read_input(struct connection *connection)
{
    while (!connection->ending && !connection->closing) {
        const struct exchange *exchange = connection->exchange;
        if (!exchange && connection->input.size > 0 && !has_output(connection))
            read_head(connection);
        else if (exchange && exchange_wants_body(exchange) &&
                 (connection->input.size > 0 || exchange->body_complete))
            read_body(connection);
        else
            break;
    }
    if (connection->input.size == 0 || connection->ending)
        buffer_free(&connection->input);
}

/* Includes Linux's buffer, which wakes us only when a third is free, or a slow reader would seem stuck. */
static size_t count_unwritten(const struct connection *connection)
{
    size_t ours = uv_stream_get_write_queue_size((const uv_stream_t *)&connection->socket);
    uv_os_fd_t descriptor = -1;
    int buffered = 0;
    if (ours > 0 && uv_fileno((const uv_handle_t *)&connection->socket, &descriptor) == 0)
        ioctl(descriptor, SIOCOUTQ, &buffered);
    return ours + (size_t)buffered;
}

static void on_written(uv_write_t *write, int status)
{
    struct connection *connection = CONTAINER_OF(write, struct connection, write);
    buffer_free(&connection->writing);
    if (status != 0)
        http_connection_close(connection);
    else
        pump(connection);
}

static void write_output(struct connection *connection)
{
    if (connection->output.size == 0 || connection->writing.size > 0 || connection->closing)
        return;
    uv_stream_t *socket = (uv_stream_t *)&connection->socket;
    skip_sent_early(connection);
    connection->writing = connection->output;
    connection->output = (struct buffer){0};
    uv_buf_t bytes = uv_buf_init(connection->writing.data, connection->writing.size);
    if (uv_write(&connection->write, socket, &bytes, 1, on_written) != 0)
        http_connection_close(connection);
    connection->written_at_ms = now_ms(connection);
    connection->unwritten = count_unwritten(connection);
}

static void on_allocate(uv_handle_t *socket, size_t suggested, uv_buf_t *space)
{
    struct connection *connection = socket->data;
    *space = uv_buf_init(connection->server->read_space, HTTP_READ_BYTES);
}

static void on_read(uv_stream_t *socket, ssize_t size, const uv_buf_t *space)
{
    struct connection *connection = socket->data;
    if (size == UV_EOF) {
        connection->peer_closed = true;
    } else if (size < 0) {
        http_connection_close(connection);
    } else if (!connection->ending) {
        buffer_append(&connection->input, space->base, (size_t)size);
    } else if (connection->shut_down) {
        /* A client that sends its whole body before it reads may finish, within the usual timeout. */
        connection->read_deadline_ms = MIN(now_ms(connection) + LINGER_MS,
                                           connection->written_at_ms + connection->server->client_timeout_ms);
    }
    pump(connection);
}

/* Reading goes on while a reply is awaited, since that is how a client that leaves is noticed. */
static void update_reading(struct connection *connection)
{
    bool wanted = !connection->peer_closed && connection->input.size < HTTP_READ_BYTES;
    if (wanted && !connection->reading)
        uv_read_start((uv_stream_t *)&connection->socket, on_allocate, on_read);
    else if (!wanted && connection->reading)
        uv_read_stop((uv_stream_t *)&connection->socket);
    connection->reading = wanted;
}

static void on_timer(uv_timer_t *timer)
{
    struct connection *connection = timer->data;
    struct exchange *exchange = connection->exchange;
    uint64_t now = now_ms(connection);
    size_t unwritten = count_unwritten(connection);
    if (unwritten < connection->unwritten) {
        connection->unwritten = unwritten;
        connection->written_at_ms = now;
    }

    bool read_late = connection->read_deadline_ms != 0 && now >= connection->read_deadline_ms;
    bool write_late = connection->writing.size > 0 &&
                      now >= connection->written_at_ms + connection->server->client_timeout_ms;
    if (write_late || (read_late && (connection->ending || !connection->parser))) {
        http_connection_close(connection);
    } else if (read_late) {
        struct failure failure;
        failure_set(&failure, FAILURE_BAD_REQUEST, "The rest of the request did not arrive in time.");
        http_connection_refuse(connection, 408, &failure);
    } else if (exchange && exchange->filler && !has_output(connection) &&
               now >= exchange->replied_at_ms + exchange->filler_interval_ms) {
        http_write(&exchange->request, exchange->filler, strlen(exchange->filler));
    }
    pump(connection);
}

static void update_timer(struct connection *connection)
{
    const struct http_server *server = connection->server;
    const struct exchange *exchange = connection->exchange;
    uint64_t now = now_ms(connection);
    if (exchange && (exchange->switched || !exchange_wants_body(exchange)))
        connection->read_deadline_ms = 0;
    else if (exchange && connection->read_deadline_ms == 0)
        connection->read_deadline_ms = now + server->client_timeout_ms;
    else if (connection->read_deadline_ms == 0 && !has_output(connection))
        connection->read_deadline_ms = now + (connection->ending ? LINGER_MS : server->keep_alive_ms);

    uint64_t due = UINT64_MAX;
    if (connection->writing.size > 0)
        due = connection->written_at_ms + server->client_timeout_ms;
    else if (exchange && exchange->filler)
        due = exchange->replied_at_ms + exchange->filler_interval_ms;
    if (connection->read_deadline_ms != 0 && connection->read_deadline_ms < due)
        due = connection->read_deadline_ms;
    if (exchange && connection->probed_at_ms != 0)
        due = MIN(due, half_close_next_check_ms(connection, now));

    if (due == UINT64_MAX)
        uv_timer_stop(&connection->timer);
    else
        uv_timer_start(&connection->timer, on_timer, due > now ? due - now : 0, 0);
}

static void notice_peer_closed(struct connection *connection)
{
    if (!connection->exchange || !connection->exchange->body_complete)
        http_connection_end(connection);
    else if (half_close_has_left(connection, now_ms(connection)))
        http_connection_close(connection);
}

static void notice_endings(struct connection *connection)
{
    const struct exchange *exchange = connection->exchange;
    if (connection->ending || connection->closing)
        return;
    bool unread = connection->input.size > 0 && (!exchange || !exchange->body_complete);
    bool idle = !exchange && !connection->parser && !unread;
    bool open_ended = exchange && (exchange->filler || exchange->switched);
    if (connection->server->gateway->stopping && idle && !has_output(connection))
        http_connection_close(connection);
    else if (connection->server->gateway->stopping && open_ended)
        http_connection_end(connection);
    else if (connection->peer_closed && !unread)
        notice_peer_closed(connection);
}

static void pump(struct connection *connection)
{
    read_input(connection);
    notice_endings(connection);

    struct exchange *exchange = connection->exchange;
    if (exchange && exchange->behind && connection->writing.size == 0) {
        write_output(connection);
        exchange = connection->exchange;
        if (exchange) {
            exchange->behind = false;
            if (exchange->on_drain)
                exchange->on_drain(exchange->drain_arg);
        }
    }
    write_output(connection);

    if (connection->ending && !connection->closing && !has_output(connection)) {
        if (connection->peer_closed)
            http_connection_close(connection);
        else if (!connection->shut_down)
            uv_shutdown(&connection->shutdown, (uv_stream_t *)&connection->socket, NULL);
        connection->shut_down = true;
    }
    if (connection->closing)
        return;
    holding_renew(&connection->seat.holding);
    if (!connection->is_visitor && !connection->exchange && !has_output(connection))
        capacity_add_visitor(connection);
    update_reading(connection);
    update_timer(connection);
}

void http_connection_accept(struct http_server *server)
{
    struct gateway *gateway = server->gateway;
    struct connection *connection = memory_new(sizeof *connection);
    connection->server = server;
    connection->open_handles = 2;
    uv_tcp_init(gateway->loop, &connection->socket);
    uv_timer_init(gateway->loop, &connection->timer);
    connection->socket.data = connection->timer.data = connection;
    LIST_INSERT_HEAD(&server->connections, connection, link);
    gateway->connections++;
    capacity_add_visitor(connection);

    if (uv_accept((uv_stream_t *)&server->listener, (uv_stream_t *)&connection->socket) != 0) {
        http_connection_close(connection);
        return;
    }
    struct sockaddr_storage peer = {0};
    int peer_size = sizeof peer;
    uv_tcp_getpeername(&connection->socket, (struct sockaddr *)&peer, &peer_size);
    connection->peer = address_host(&peer);
    uv_tcp_nodelay(&connection->socket, 1);
    connection->read_deadline_ms = now_ms(connection) + server->client_timeout_ms;
    pump(connection);
}
