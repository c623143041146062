/*
 * Who keeps a connection when there are too many. One that carries a user's request, or has become a
 * WebSocket, counts towards gateway.max_connections and is never displaced. Any other is a visitor: it is
 * silent, between requests, or has shown no token. Visitors share the descriptors that are left, and the
 * oldest makes way for a new one, so that no number of them can keep a user out.
 */
#include <sys/param.h>
#include <sys/resource.h>

#include "gateway/http/internal.h"
#include "kernelgate/metrics.h"

enum {
    /* For Redis and the loop. With none left, libuv would hang up on every new client without a word. */
    RESERVED_DESCRIPTORS = 64,
    /* Left to visitors even at the limit, so that a client can be told why it is refused. */
    MIN_VISITORS = 256,
    MAX_VISITORS = 10000
};

static struct metric displaced = {.name = "kernelgate_connections_displaced_total",
                                  .help = "Connections with no user's request, closed to make room."};

void capacity_init(struct http_server *server)
{
    struct rlimit descriptors = {0};
    getrlimit(RLIMIT_NOFILE, &descriptors);
    server->max_sockets = descriptors.rlim_cur - MIN(RESERVED_DESCRIPTORS, descriptors.rlim_cur / 2);
    size_t wanted = (size_t)settings_integer(server->gateway->settings, "gateway.max_connections");
    server->max_connections = MIN(wanted, server->max_sockets - MIN(MIN_VISITORS, server->max_sockets / 4));
    TAILQ_INIT(&server->visitors);
}

void capacity_remove_visitor(struct connection *connection)
{
    if (!connection->is_visitor)
        return;
    connection->is_visitor = false;
    TAILQ_REMOVE(&connection->server->visitors, connection, visitor_link);
    connection->server->visitor_count--;
}

void capacity_add_visitor(struct connection *connection)
{
    struct http_server *server = connection->server;
    capacity_remove_visitor(connection);
    connection->is_visitor = true;
    TAILQ_INSERT_TAIL(&server->visitors, connection, visitor_link);
    server->visitor_count++;

    struct connection *oldest = TAILQ_FIRST(&server->visitors);
    if (oldest != connection &&
        (server->gateway->connections > server->max_sockets || server->visitor_count > MAX_VISITORS)) {
        metric_add(&displaced, NULL, 1);
        http_connection_close(oldest);
    }
}

int capacity_admit(struct connection *connection, const struct caller *caller, struct failure *failure)
{
    const struct http_server *server = connection->server;
    if (connection->is_visitor &&
        server->gateway->connections - server->visitor_count >= server->max_connections) {
        failure_set(failure, FAILURE_NO_CAPACITY, "This gateway already has its limit of %zu connections.",
                    server->max_connections);
        return failure_hint(failure,
                            "Try again shortly. The operator can raise gateway.max_connections and the "
                            "limit on open files, or add a gateway.");
    }
    if (caller->user[0] != '\0')
        capacity_remove_visitor(connection);
    else
        capacity_add_visitor(connection);
    return 0;
}
