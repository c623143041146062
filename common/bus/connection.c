#include "common/bus/connection.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>

#include "common/bus/tls.h"
#include "kernelgate/deferred.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

/* Silence is counted in timer ticks, not by the clock, so that a stop of this process causes no timeout. */
enum {
    TICKS_TO_TIMEOUT = 5,
    READ_BYTES = 256 * 1024,
    FEED_BYTES = 16 * 1024, /* hiredis moves all that is unread after each kilobyte of replies. */
};

struct pending {
    STAILQ_ENTRY(pending) link;
    redis_callback *callback;
    void *context;
    char *unsent; /* Until the connection is writable. */
    size_t size;
};

struct write {
    uv_write_t request;
    char *bytes;
};

struct redis_connection {
    struct redis_handlers handlers;
    void *context;
    uv_timer_t timer;
    uv_getaddrinfo_t lookup;
    uv_connect_t connect;
    union uv_any_handle *socket;
    struct addrinfo *addresses, *next_address;
    struct tls *tls; /* NULL for a plain connection. */
    redisReader *reader;
    STAILQ_HEAD(, pending) pending;
    size_t unanswered_bytes;
    size_t unwritten_at_tick;
    int silent_ticks;
    int references; /* The timer, each socket and the lookup. */
    int error;      /* The first one. `failing` reports it. */
    struct deferred failing;
    bool connected; /* The socket is. */
    bool writable;  /* It is connected, and TLS is not in a handshake. */
    bool answered;  /* Redis has replied to something. */
    bool closing;
};

static void release(struct redis_connection *connection)
{
    if (--connection->references > 0)
        return;
    uv_freeaddrinfo(connection->addresses);
    tls_free(connection->tls);
    redisReaderFree(connection->reader);
    free(connection);
}

static void on_timer_closed(uv_handle_t *timer)
{
    release(timer->data);
}

static void on_socket_closed(uv_handle_t *socket)
{
    release(socket->data);
    free(socket);
}

static void close_socket(struct redis_connection *connection)
{
    if (connection->socket)
        uv_close(&connection->socket->handle, on_socket_closed);
    connection->socket = NULL;
}

static void explain(const struct redis_connection *connection, struct failure *cause)
{
    int error = connection->error;
    if (connection->tls && connection->connected && tls_explain(connection->tls, error, cause))
        return;
    failure_set(cause, FAILURE_UNAVAILABLE, "%s",
                error == UV_EOF ? "it closed the connection" : uv_strerror(error));
    /* A port that wants TLS hangs up on plain text, with or without an alert. */
    if (!connection->tls && connection->connected && !connection->answered && error != UV_ETIMEDOUT &&
        connection->socket->handle.type == UV_TCP)
        failure_hint(cause, "if that port wants TLS, write rediss:// in redis.url");
}

static void report_error(struct deferred *failing)
{
    struct redis_connection *connection = CONTAINER_OF(failing, struct redis_connection, failing);
    struct failure cause;
    explain(connection, &cause);
    connection->handlers.on_lost(connection->context, &cause);
}

static void fail(struct redis_connection *connection, int error)
{
    if (connection->closing || connection->error)
        return;
    connection->error = error;
    deferred_start(connection->timer.loop, &connection->failing, report_error);
}

static void on_tick(uv_timer_t *timer)
{
    struct redis_connection *connection = timer->data;
    size_t unwritten =
        connection->connected ? uv_stream_get_write_queue_size(&connection->socket->stream) : 0;
    if (STAILQ_EMPTY(&connection->pending) || unwritten < connection->unwritten_at_tick)
        connection->silent_ticks = 0;
    else if (++connection->silent_ticks > TICKS_TO_TIMEOUT)
        fail(connection, UV_ETIMEDOUT);
    connection->unwritten_at_tick = unwritten;
}

static void on_written(uv_write_t *request, int status)
{
    struct write *write = CONTAINER_OF(request, struct write, request);
    struct redis_connection *connection = request->handle->data;
    /* A server that hangs up says why in a TLS alert, which is still to be read. Reading then ends too. */
    bool may_have_alert = connection->tls && (status == UV_EPIPE || status == UV_ECONNRESET);
    if (status < 0 && !may_have_alert)
        fail(connection, status);
    free(write->bytes);
    free(write);
}

static void write_bytes(struct redis_connection *connection, char *bytes, size_t size)
{
    /* Nearly all go out at once, and uv_write would spend a second system call on each. */
    int result = uv_try_write(&connection->socket->stream, &(uv_buf_t){.base = bytes, .len = size}, 1);
    size_t sent = result > 0 ? (size_t)result : 0;
    if (sent == size) {
        free(bytes);
        return;
    }
    struct write *write = memory_new(sizeof *write);
    write->bytes = bytes;
    uv_buf_t buffer = {.base = bytes + sent, .len = size - sent};
    int status = uv_write(&write->request, &connection->socket->stream, &buffer, 1, on_written);
    if (status < 0) {
        fail(connection, status);
        free(bytes);
        free(write);
    }
}

static void write_wire(struct redis_connection *connection, struct buffer *wire)
{
    size_t size = wire->size;
    if (size > 0)
        write_bytes(connection, buffer_take(wire), size);
    buffer_free(wire);
}

static void write_command(struct redis_connection *connection, char *bytes, size_t size)
{
    if (!connection->tls) {
        write_bytes(connection, bytes, size);
        return;
    }
    struct buffer wire = {0};
    int status = tls_write(connection->tls, bytes, size, &wire);
    free(bytes);
    write_wire(connection, &wire);
    if (status < 0)
        fail(connection, status);
}

static void set_writable(struct redis_connection *connection, bool writable)
{
    bool opens = writable && !connection->writable;
    connection->writable = writable;
    if (!opens)
        return;
    struct pending *pending;
    STAILQ_FOREACH(pending, &connection->pending, link)
    {
        if (pending->unsent)
            write_command(connection, pending->unsent, pending->size);
        pending->unsent = NULL;
    }
}

static void answer_oldest(struct redis_connection *connection, redisReply *reply)
{
    struct pending *pending = STAILQ_FIRST(&connection->pending);
    STAILQ_REMOVE_HEAD(&connection->pending, link);
    connection->unanswered_bytes -= pending->size;
    if (pending->callback)
        pending->callback(pending->context, reply);
    free(pending->unsent);
    free(pending);
}

static void dispatch(struct redis_connection *connection, redisReply *reply)
{
    if (connection->handlers.on_message && reply->type == REDIS_REPLY_ARRAY && reply->elements == 3 &&
        text_equal(reply->element[0]->str, "message"))
        connection->handlers.on_message(connection->context, reply->element[1]->str, reply->element[2]->str,
                                        reply->element[2]->len);
    else if (STAILQ_EMPTY(&connection->pending))
        fail(connection, UV_EPROTO);
    else
        answer_oldest(connection, reply);
}

static void on_allocate(uv_handle_t *handle, size_t suggested_size, uv_buf_t *buffer)
{
    static char bytes[READ_BYTES];
    *buffer = uv_buf_init(bytes, sizeof bytes);
}

static void take_bytes(struct redis_connection *connection, const char *bytes, size_t size)
{
    redisReaderFeed(connection->reader, bytes, size);
    while (!connection->closing) {
        void *reply = NULL;
        if (redisReaderGetReply(connection->reader, &reply) != REDIS_OK)
            fail(connection, UV_EPROTO);
        if (!reply)
            break;
        connection->answered = true;
        dispatch(connection, reply);
        freeReplyObject(reply);
    }
}

static void advance_tls(struct redis_connection *connection)
{
    for (int size = 1; size > 0 && !connection->closing;) {
        char plain[FEED_BYTES];
        struct buffer wire = {0};
        size = tls_read(connection->tls, plain, sizeof plain, &wire);
        write_wire(connection, &wire);
        set_writable(connection, size >= 0 && tls_can_write(connection->tls));
        if (size > 0)
            take_bytes(connection, plain, (size_t)size);
        else if (size < 0)
            fail(connection, size);
    }
}

static void take_encrypted(struct redis_connection *connection, const char *bytes, size_t size)
{
    if (connection->error)
        return;
    tls_feed(connection->tls, bytes, size);
    advance_tls(connection);
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *buffer)
{
    struct redis_connection *connection = stream->data;
    if (size < 0)
        fail(connection, (int)size);
    if (size <= 0)
        return;
    connection->silent_ticks = 0;
    for (ssize_t at = 0; at < size; at += FEED_BYTES)
        (connection->tls ? take_encrypted : take_bytes)(connection, buffer->base + at,
                                                        (size_t)MIN(size - at, FEED_BYTES));
}

static void connect_next_address(struct redis_connection *connection);

static void on_connected(uv_connect_t *request, int status)
{
    struct redis_connection *connection = CONTAINER_OF(request, struct redis_connection, connect);
    if (connection->closing)
        return;
    if (status < 0 && connection->next_address) {
        connect_next_address(connection);
        return;
    }
    if (status < 0 || (status = uv_read_start(&connection->socket->stream, on_allocate, on_read)) < 0) {
        fail(connection, status);
        return;
    }
    connection->connected = true;
    if (connection->tls)
        advance_tls(connection);
    else
        set_writable(connection, true);
}

static void new_socket(struct redis_connection *connection)
{
    close_socket(connection);
    connection->socket = memory_new(sizeof *connection->socket);
    connection->socket->handle.data = connection;
    connection->references++;
}

static void connect_next_address(struct redis_connection *connection)
{
    int status;
    do {
        const struct sockaddr *address = connection->next_address->ai_addr;
        connection->next_address = connection->next_address->ai_next;
        new_socket(connection);
        uv_tcp_init(connection->timer.loop, &connection->socket->tcp);
        uv_tcp_nodelay(&connection->socket->tcp, 1);
        status = uv_tcp_connect(&connection->connect, &connection->socket->tcp, address, on_connected);
    } while (status < 0 && connection->next_address);
    if (status < 0)
        fail(connection, status);
}

static void on_resolved(uv_getaddrinfo_t *request, int status, struct addrinfo *addresses)
{
    struct redis_connection *connection = CONTAINER_OF(request, struct redis_connection, lookup);
    connection->addresses = connection->next_address = addresses;
    if (status < 0)
        fail(connection, status);
    else if (!connection->closing)
        connect_next_address(connection);
    release(connection);
}

static void resolve(struct redis_connection *connection, const struct redis_endpoint *endpoint)
{
    char port[16];
    snprintf(port, sizeof port, "%d", endpoint->port);
    /* A numeric address needs no lookup, so it need not wait behind file work in libuv's pool. */
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICHOST};
    if (getaddrinfo(endpoint->host, port, &hints, &connection->addresses) == 0) {
        connection->next_address = connection->addresses;
        connect_next_address(connection);
        return;
    }
    hints.ai_flags = 0;
    int status = uv_getaddrinfo(connection->timer.loop, &connection->lookup, on_resolved, endpoint->host,
                                port, &hints);
    if (status < 0)
        fail(connection, status);
    else
        connection->references++;
}

struct redis_connection *redis_connect(uv_loop_t *loop, const struct redis_endpoint *endpoint,
                                       const struct tls_files *tls, uint64_t timeout_ms,
                                       const struct redis_handlers *handlers, void *context)
{
    struct redis_connection *connection = memory_new(sizeof *connection);
    *connection = (struct redis_connection){
        .handlers = *handlers, .context = context, .reader = redisReaderCreate(), .references = 1};
    connection->tls = tls ? tls_new(tls, endpoint->host) : NULL;
    connection->reader->maxbuf = 4 * READ_BYTES;
    STAILQ_INIT(&connection->pending);
    uv_timer_init(loop, &connection->timer);
    connection->timer.data = connection;
    uv_timer_start(&connection->timer, on_tick, timeout_ms / TICKS_TO_TIMEOUT, timeout_ms / TICKS_TO_TIMEOUT);
    if (endpoint->port != 0) {
        resolve(connection, endpoint);
    } else {
        new_socket(connection);
        uv_pipe_init(loop, &connection->socket->pipe, 0);
        uv_pipe_connect(&connection->connect, &connection->socket->pipe, endpoint->host, on_connected);
    }
    return connection;
}

void redis_close(struct redis_connection *connection)
{
    if (!connection)
        return;
    connection->closing = true;
    connection->connected = connection->writable = false;
    deferred_cancel(&connection->failing);
    close_socket(connection);
    uv_close((uv_handle_t *)&connection->timer, on_timer_closed);
    while (!STAILQ_EMPTY(&connection->pending))
        answer_oldest(connection, NULL);
}

void redis_send_formatted(struct redis_connection *connection, char *bytes, size_t size,
                          redis_callback *callback, void *context)
{
    struct pending *pending = memory_new(sizeof *pending);
    *pending = (struct pending){.callback = callback, .context = context, .size = size};
    STAILQ_INSERT_TAIL(&connection->pending, pending, link);
    connection->unanswered_bytes += size;
    if (connection->writable)
        write_command(connection, bytes, size);
    else
        pending->unsent = bytes;
}

void redis_send(struct redis_connection *connection, struct redis_command *command, redis_callback *callback,
                void *context)
{
    size_t size;
    char *bytes = redis_command_format(command, &size);
    redis_send_formatted(connection, bytes, size, callback, context);
}

size_t redis_unanswered_bytes(const struct redis_connection *connection)
{
    return connection->unanswered_bytes;
}
