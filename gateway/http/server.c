#include "gateway/http/server.h"

#include <stdlib.h>
#include <string.h>

#include "gateway/http/address.h"
#include "gateway/http/internal.h"
#include "kernelgate/log.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

enum {
    LISTEN_BACKLOG = 4096,
    /* Few, or a burst of new connections would push out older ones before their requests are read. */
    ACCEPTS_PER_TURN = 8,
    PROBE_AFTER_S = 60
};

static void on_accept_due(struct deferred *deferred)
{
    http_connection_accept(CONTAINER_OF(deferred, struct http_server, accept_later));
}

/* libuv reports no further connection until this one has been accepted. */
static void on_connection(uv_stream_t *listener, int status)
{
    struct http_server *server = CONTAINER_OF(listener, struct http_server, listener);
    if (status != 0)
        log_warning("Cannot accept a connection: %s.", uv_strerror(status));
    else if (++server->accepted_count % ACCEPTS_PER_TURN == 0)
        deferred_start(server->gateway->loop, &server->accept_later, on_accept_due);
    else
        http_connection_accept(server);
}

/* Each connection inherits this, so the system notices a client that vanished while it awaited a reply. */
static void probe_quiet_connections(const uv_tcp_t *listener)
{
    uv_os_fd_t descriptor = -1;
    uv_fileno((const uv_handle_t *)listener, &descriptor);
    setsockopt(descriptor, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(descriptor, IPPROTO_TCP, TCP_KEEPIDLE, &(int){PROBE_AFTER_S}, sizeof(int));
}

static int open_listener(struct http_server *server, struct failure *failure)
{
    const char *listen = settings_text(server->gateway->settings, "gateway.listen");
    struct sockaddr_storage address = {0};
    int size = sizeof address;
    int status = UV_EINVAL;
    if (text_starts_with(listen, "fd:"))
        status = uv_tcp_open(&server->listener, (int)strtol(listen + strlen("fd:"), NULL, 10));
    if (status == 0)
        status = uv_listen((uv_stream_t *)&server->listener, LISTEN_BACKLOG, on_connection);
    if (status == 0)
        status = uv_tcp_getsockname(&server->listener, (struct sockaddr *)&address, &size);
    if (status != 0)
        return failure_set(failure, FAILURE_BAD_REQUEST,
                           "Cannot listen on %s (%s); give --listen a TCP address.", listen,
                           uv_strerror(status));
    probe_quiet_connections(&server->listener);
    server->gateway->loopback = address_is_loopback(address_host(&address));
    address_format(&address, server->address, sizeof server->address);
    return 0;
}

static int read_public_url(struct http_server *server, struct failure *failure)
{
    char *url = server->public_url =
        text_copy(settings_text(server->gateway->settings, "gateway.public_url"));
    for (size_t length = strlen(url); length > 0 && url[length - 1] == '/'; length--)
        url[length - 1] = '\0';
    server->prefix = "";
    if (url[0] == '\0')
        return 0;
    if (!text_starts_with(url, "http://") && !text_starts_with(url, "https://"))
        return failure_set(failure, FAILURE_BAD_REQUEST,
                           "gateway.public_url is `%s`; start it with http:// or https://.", url);
    server->prefix = strchrnul(strstr(url, "//") + 2, '/');
    return 0;
}

static void free_on_close(uv_handle_t *listener)
{
    http_server_free(CONTAINER_OF(listener, struct http_server, listener));
}

struct http_server *http_server_new(struct gateway *gateway, http_handler on_request, struct failure *failure)
{
    struct http_server *server = memory_new(sizeof *server);
    server->gateway = gateway;
    server->on_request = on_request;
    server->client_timeout_ms =
        (uint64_t)(settings_number(gateway->settings, "gateway.client_timeout_s") * 1000);
    server->keep_alive_ms = (uint64_t)(settings_number(gateway->settings, "gateway.keep_alive_s") * 1000);
    capacity_init(server);
    uv_tcp_init(gateway->loop, &server->listener);
    if (read_public_url(server, failure) == 0 && open_listener(server, failure) == 0)
        return server;
    uv_close((uv_handle_t *)&server->listener, free_on_close);
    return NULL;
}

const char *http_server_address(const struct http_server *server)
{
    return server->address;
}

void http_server_stop(struct http_server *server)
{
    deferred_cancel(&server->accept_later);
    if (!uv_is_closing((uv_handle_t *)&server->listener))
        uv_close((uv_handle_t *)&server->listener, NULL);
    struct connection *connection;
    LIST_FOREACH(connection, &server->connections, link)
    {
        http_connection_wake(connection);
    }
}

void http_server_close(struct http_server *server)
{
    struct failure failure;
    failure_set(&failure, FAILURE_UNAVAILABLE, "The gateway stopped before this request had ended.");
    http_server_stop(server);
    while (!LIST_EMPTY(&server->connections)) {
        struct connection *connection = LIST_FIRST(&server->connections);
        if (connection->exchange)
            http_connection_refuse(connection, failure_http_status(failure.code), &failure);
        http_connection_close(connection);
    }
}

void http_server_free(struct http_server *server)
{
    if (!server)
        return;
    free(server->public_url);
    free(server);
}
