#include "cli/run/socket.h"

#include <libwebsockets.h>
#include <stdlib.h>
#include <string.h>

#include "kernelgate/deferred.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

enum {
    RETRY_MS = 250,
    MESSAGE_MAX_BYTES = 256000000,
    READ_BYTES = 65536
};

struct socket {
    uv_loop_t *loop;
    const struct socket_callbacks *callbacks; /* NULL once closing. */
    void *context;
    const char *base_url; /* Borrowed. */
    char *url, *authorization;
    struct lws_context *lws;
    struct lws *open_connection;
    struct deferred first_attempt;
    uv_timer_t retry;
    json_t *outgoing; /* Objects, and strings of the bytes of binary messages. */
    struct buffer incoming;
};

static void start_connecting(struct socket *socket);

static void on_first_attempt(struct deferred *deferred)
{
    start_connecting(CONTAINER_OF(deferred, struct socket, first_attempt));
}

static void on_retry(uv_timer_t *timer)
{
    start_connecting(timer->data);
}

static void note_loss(struct socket *socket, const char *reason)
{
    socket->open_connection = NULL;
    json_array_clear(socket->outgoing);
    buffer_free(&socket->incoming);
    if (uv_is_active((uv_handle_t *)&socket->retry))
        return;
    uv_timer_start(&socket->retry, on_retry, RETRY_MS, 0);
    socket->callbacks->lost(socket->context, reason);
}

static int write_next(struct socket *socket, struct lws *connection)
{
    if (json_array_size(socket->outgoing) == 0) {
        if (socket->callbacks->sent_all)
            socket->callbacks->sent_all(socket->context);
        return 0;
    }
    const json_t *message = json_array_get(socket->outgoing, 0);
    bool is_binary = json_is_string(message);
    struct buffer frame = {0};
    buffer_append(&frame, (char[LWS_PRE]){0}, LWS_PRE);
    if (is_binary)
        buffer_append(&frame, json_string_value(message), json_string_length(message));
    else
        json_append(&frame, message);
    json_array_remove(socket->outgoing, 0);
    int written = lws_write(connection, (unsigned char *)frame.data + LWS_PRE, frame.size - LWS_PRE,
                            is_binary ? LWS_WRITE_BINARY : LWS_WRITE_TEXT);
    buffer_free(&frame);
    lws_callback_on_writable(connection);
    return written < 0 ? -1 : 0;
}

static int take_piece(struct socket *socket, struct lws *connection, const void *data, size_t size)
{
    if (socket->callbacks->received_bytes && lws_frame_is_binary(connection)) {
        socket->callbacks->received_bytes(socket->context, data, size);
        return 0;
    }
    if (!buffer_append(&socket->incoming, data, size))
        return -1;
    if (!lws_is_final_fragment(connection))
        return 0;
    json_t *message =
        json_loadb(socket->incoming.data, socket->incoming.size, JSON_ALLOW_NUL | JSON_DECODE_ANY, NULL);
    /* Output may hold an integer that is too large for jansson. */
    if (!message)
        message = json_loadb(socket->incoming.data, socket->incoming.size,
                             JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
    buffer_truncate(&socket->incoming, 0);
    socket->callbacks->received(socket->context, message);
    json_decref(message);
    return 0;
}

static int on_lws(struct lws *connection, enum lws_callback_reasons reason, void *user, void *data,
                  size_t size)
{
    struct socket *socket = lws_context_user(lws_get_context(connection));
    if (!socket->callbacks)
        return 0;
    switch (reason) {
    case LWS_CALLBACK_CLIENT_APPEND_HANDSHAKE_HEADER:
        return socket->authorization && lws_add_http_header_by_token(connection, WSI_TOKEN_HTTP_AUTHORIZATION,
                                                                     (unsigned char *)socket->authorization,
                                                                     (int)strlen(socket->authorization), data,
                                                                     *(unsigned char **)data + size);
    case LWS_CALLBACK_CLIENT_ESTABLISHED:
        socket->open_connection = connection;
        socket->callbacks->opened(socket->context);
        return 0;
    case LWS_CALLBACK_CLIENT_WRITEABLE:
        return write_next(socket, connection);
    case LWS_CALLBACK_CLIENT_RECEIVE:
        lws_validity_confirmed(connection);
        return take_piece(socket, connection, data, size);
    case LWS_CALLBACK_CLIENT_CONNECTION_ERROR:
        note_loss(socket, data ? data : "no connection");
        return 0;
    case LWS_CALLBACK_CLIENT_CLOSED:
        note_loss(socket, "the connection closed");
        return 0;
    default:
        return 0;
    }
}

static void start_connecting(struct socket *socket)
{
    char *pieces = text_copy(socket->url);
    const char *scheme, *path;
    struct lws_client_connect_info target = {.context = socket->lws, .local_protocol_name = "kernelgate"};
    if (!socket->lws || lws_parse_uri(pieces, &scheme, &target.address, &target.port, &path) != 0) {
        note_loss(socket, "libwebsockets cannot use this address");
    } else {
        char *absolute_path = text_format("/%s", path);
        const char *authority = strstr(socket->url, "//") + 2;
        char *host = memory_copy(authority, strcspn(authority, "/"));
        target.path = absolute_path;
        target.host = host;
        target.ssl_connection = text_equal(scheme, "https") ? LCCSCF_USE_SSL : 0;
        if (!lws_client_connect_via_info(&target))
            note_loss(socket, "no connection");
        lws_cancel_service(
            socket->lws); /* Wakes libwebsockets, which would otherwise not arm its connect timeout. */
        free(host);
        free(absolute_path);
    }
    free(pieces);
}

struct socket *socket_open(uv_loop_t *loop, const struct endpoint *endpoint, const char *path,
                           const struct socket_callbacks *callbacks, void *context)
{
    static const struct lws_protocols PROTOCOLS[] = {{"kernelgate", on_lws, 0, READ_BYTES}, {0}};
    struct socket *socket = memory_new(sizeof *socket);
    *socket = (struct socket){loop,
                              callbacks,
                              context,
                              endpoint->url,
                              text_format("%s%s", endpoint->url, path),
                              .outgoing = json_array(),
                              .incoming.max_size = MESSAGE_MAX_BYTES};
    if (endpoint->token[0] != '\0')
        socket->authorization = text_format("Bearer %s", endpoint->token);

    lws_set_log_level(0, NULL);
    bool secure = text_starts_with(endpoint->url, "https:");
    socket->lws = lws_create_context(&(struct lws_context_creation_info){
        .port = CONTEXT_PORT_NO_LISTEN,
        .protocols = PROTOCOLS,
        .options = LWS_SERVER_OPTION_LIBUV | (secure ? LWS_SERVER_OPTION_DO_SSL_GLOBAL_INIT : 0),
        .foreign_loops = (void *[]){loop},
        .pcontext = &socket->lws,
        .pt_serv_buf_size = READ_BYTES,
        .http_proxy_address = "",
        .user = socket,
        .uid = -1,
        .gid = -1,
    });
    uv_timer_init(loop, &socket->retry);
    socket->retry.data = socket;
    deferred_start(loop, &socket->first_attempt, on_first_attempt);
    return socket;
}

void socket_set_path(struct socket *socket, const char *path)
{
    free(socket->url);
    socket->url = text_format("%s%s", socket->base_url, path);
}

void socket_send(struct socket *socket, const json_t *message)
{
    if (!socket->open_connection)
        return;
    json_array_append(socket->outgoing, (json_t *)message);
    lws_callback_on_writable(socket->open_connection);
}

void socket_send_bytes(struct socket *socket, const char *data, size_t size)
{
    json_t *bytes = json_stringn_nocheck(data, size);
    socket_send(socket, bytes);
    json_decref(bytes);
}

void socket_free(struct socket *socket)
{
    socket->callbacks = NULL;
    deferred_cancel(&socket->first_attempt);
    uv_close((uv_handle_t *)&socket->retry, NULL);
    lws_context_destroy(socket->lws);
    uv_run(socket->loop, UV_RUN_DEFAULT);
    if (socket->lws)
        lws_context_destroy(socket->lws);
    json_decref(socket->outgoing);
    buffer_free(&socket->incoming);
    free(socket->authorization);
    free(socket->url);
    free(socket);
}
