/*
 * Hands sockets from our HTTP server to libwebsockets. It gets a handshake of our own making, so that its
 * limits on headers, paths and subprotocols never apply to a client's.
 */
#include "gateway/websocket/server.h"

#include <stdlib.h>
#include <string.h>

#include "gateway/http/server.h"
#include "gateway/websocket/internal.h"
#include "kernelgate/log.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

enum {
    KEY_BYTES = 16,
    KEY_LENGTH = 24,
    RECEIVE_BYTES = 8192,
    SERVICE_BYTES = 65536
};

static struct websocket_server *server_of(struct lws *wsi)
{
    return lws_context_user(lws_get_context(wsi));
}

static int add_subprotocol(struct lws *wsi, struct lws_process_html_args *headers)
{
    const char *name = server_of(wsi)->subprotocol;
    unsigned char *end = (unsigned char *)headers->p + headers->max_len;
    if (!name)
        return 0;
    return lws_add_http_header_by_name(
        wsi, (const unsigned char *)"Sec-WebSocket-Protocol:", (const unsigned char *)name, (int)strlen(name),
        (unsigned char **)&headers->p, end);
}

static int on_event(struct lws *wsi, enum lws_callback_reasons reason, void *user, void *data, size_t size)
{
    struct websocket **slot = user;
    switch (reason) {
    case LWS_CALLBACK_ADD_HEADERS:
        return add_subprotocol(wsi, data);
    case LWS_CALLBACK_ESTABLISHED:
        *slot = server_of(wsi)->adopting;
        if (!*slot)
            return -1;
        (*slot)->wsi = wsi;
        if ((*slot)->held)
            websocket_hold(*slot);
        return 0;
    case LWS_CALLBACK_RECEIVE:
        return *slot ? websocket_on_receive(*slot, data, size) : -1;
    case LWS_CALLBACK_RECEIVE_PONG:
        if (*slot && (*slot)->close_code == 0)
            (*slot)->silent_intervals = 0;
        return 0;
    case LWS_CALLBACK_SERVER_WRITEABLE:
        return *slot ? websocket_on_writable(*slot) : -1;
    case LWS_CALLBACK_CLOSED:
    case LWS_CALLBACK_WSI_DESTROY:
        if (slot && *slot) {
            struct websocket *socket = *slot;
            *slot = NULL;
            websocket_on_closed(socket);
        }
        return 0;
    default:
        return 0;
    }
}

static const struct lws_protocols protocols[] = {
    {.name = "kernelgate",
     .callback = on_event,
     .per_session_data_size = sizeof(struct websocket *),
     .rx_buffer_size = RECEIVE_BYTES,
     .tx_packet_size = WEBSOCKET_FRAGMENT_BYTES + LWS_PRE},
    {0},
};

/* Turns off libwebsockets' pings: their timers are in a sorted list, which is slow with many sockets. */
static const lws_retry_bo_t no_pings = {0};

static void on_log(int level, const char *line)
{
    /* It reports every adoption, and every client's mistake, as an error. */
    if (!strstr(line, "calling service"))
        log_debug("libwebsockets: %.*s", (int)strcspn(line, "\n"), line);
}

static void on_ping_timer(uv_timer_t *timer)
{
    struct websocket_server *server = CONTAINER_OF(timer, struct websocket_server, ping_timer);
    double sign_on_ms = settings_number(server->gateway->settings, "auth.sign_on_socket_s") * 1000;
    struct websocket *socket;
    LIST_FOREACH(socket, &server->sockets, link)
    {
        /* Only the proxy knows when a sign-on ends, and it sees only the handshake. */
        if (caller_is_signed_on(&socket->caller) &&
            (double)(uv_now(timer->loop) - socket->opened_at_ms) >= sign_on_ms)
            websocket_close(socket, CLOSE_RESTARTING, "The sign-on must be checked again; connect again.");
        websocket_on_ping_interval(socket);
    }
}

struct websocket_server *websocket_server_new(struct gateway *gateway, struct failure *failure)
{
    struct websocket_server *server = memory_new(sizeof *server);
    void *loops[] = {gateway->loop};
    struct lws_context_creation_info info = {
        .port = CONTEXT_PORT_NO_LISTEN_SERVER,
        .protocols = protocols,
        /* No VALIDATE_UTF8: it rejects pongs too, and misses a character cut by the last fragment. */
        .options = LWS_SERVER_OPTION_LIBUV | LWS_SERVER_OPTION_UV_NO_SIGSEGV_SIGFPE_SPIN,
        .foreign_loops = loops,
        .uid = -1,
        .gid = -1,
        .user = server,
        .pcontext = &server->context,
        .pt_serv_buf_size = SERVICE_BYTES,
        .retry_and_idle_policy = &no_pings,
    };
    server->gateway = gateway;
    lws_set_log_level(LLL_ERR, on_log);
    server->context = lws_create_context(&info);
    if (!server->context) {
        failure_set(failure, FAILURE_BAD_REQUEST,
                    "libwebsockets cannot start; install its libuv plugin (Debian: libwebsockets-evlib-uv).");
        free(server);
        return NULL;
    }
    server->vhost = lws_get_vhost_by_name(server->context, "default");

    uint64_t interval_ms = (uint64_t)settings_integer(gateway->settings, "gateway.ping_interval_s") * 1000;
    uv_timer_init(gateway->loop, &server->ping_timer);
    uv_timer_start(&server->ping_timer, on_ping_timer, interval_ms, interval_ms);
    return server;
}

void websocket_server_stop(struct websocket_server *server)
{
    struct websocket *socket;
    LIST_FOREACH(socket, &server->sockets, link)
    {
        websocket_close(socket, CLOSE_RESTARTING, "This gateway is stopping; connect again.");
    }
}

void websocket_server_close(struct websocket_server *server)
{
    uv_close((uv_handle_t *)&server->ping_timer, NULL);
    /* The doors must hear of each end before they stop, which libwebsockets does not promise. */
    while (!LIST_EMPTY(&server->sockets)) {
        struct websocket *socket = LIST_FIRST(&server->sockets);
        *(struct websocket **)lws_wsi_user(socket->wsi) = NULL;
        websocket_on_closed(socket);
    }
    lws_context_destroy(server->context);
}

void websocket_server_free(struct websocket_server *server)
{
    if (!server)
        return;
    /* On a loop that is not its own, the first call only closes its handles. */
    if (server->context)
        lws_context_destroy(server->context);
    free(server);
}

bool websocket_offers(const struct http_request *request, const char *subprotocol)
{
    return http_header_lists(request, "sec-websocket-protocol", subprotocol);
}

static bool is_upgrade(const struct http_request *request)
{
    const char *key = http_header(request, "sec-websocket-key");
    struct buffer decoded = {0};
    bool key_is_valid = key && strlen(key) == KEY_LENGTH &&
                        base64_append_decoded(&decoded, key, KEY_LENGTH) && decoded.size == KEY_BYTES;
    buffer_free(&decoded);
    return key_is_valid && strcmp(request->method, "GET") == 0 && http_content_length(request) == 0 &&
           http_header_lists(request, "upgrade", "websocket") &&
           http_header_lists(request, "connection", "upgrade") &&
           http_header_lists(request, "sec-websocket-version", "13");
}

static void on_token_end(struct auth_watch *watch)
{
    websocket_close(CONTAINER_OF(watch, struct websocket, token_watch), CLOSE_POLICY,
                    "The token was revoked or has expired.");
}

struct websocket *websocket_accept(struct http_request *request, const char *subprotocol,
                                   const struct websocket_handlers *handlers, void *arg)
{
    struct gateway *gateway = request->gateway;
    struct websocket_server *server = gateway->websockets;
    if (!is_upgrade(request)) {
        http_set_header(request, "Sec-WebSocket-Version", "13");
        http_refuse(request, FAILURE_BAD_REQUEST, "This route takes only a WebSocket upgrade (version 13).");
        return NULL;
    }

    struct websocket *socket = memory_new(sizeof *socket);
    *socket =
        (struct websocket){.server = server, .handlers = handlers, .arg = arg, .caller = *request->caller};
    socket->opened_at_ms = uv_now(gateway->loop);
    STAILQ_INIT(&socket->queue);
    struct buffer received = {0};
    buffer_printf(&received,
                  "GET / HTTP/1.1\r\nHost: default\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
                  "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: %s\r\n\r\n",
                  http_header(request, "sec-websocket-key"));
    size_t handshake_size = received.size;
    char *selected = text_copy(subprotocol); /* It may be borrowed from the request, which ends here. */

    int descriptor = http_hand_over(request, &received);
    if (descriptor >= 0) {
        /* Messages that came with the handshake wait until the door knows its socket. */
        socket->held = received.size > handshake_size;
        server->adopting = socket;
        server->subprotocol = selected;
        lws_adopt_socket_vhost_readbuf(server->vhost, descriptor, received.data, received.size);
        server->adopting = NULL;
        server->subprotocol = NULL;
    }
    free(selected);
    buffer_free(&received);
    if (!socket->wsi) {
        free(socket);
        return NULL;
    }
    LIST_INSERT_HEAD(&server->sockets, socket, link);
    gateway->connections++;
    http_seat_take(gateway->http, &socket->seat, socket->caller.user, websocket_on_unseated);
    auth_watch(gateway, &socket->token_watch, &socket->caller, on_token_end);
    return socket;
}
