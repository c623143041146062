/*
 * Who keeps a connection when there are too many. One that carries a user's request, or has become a
 * WebSocket, has one of gateway.max_connections seats. When all are taken, whoever holds the most gives up
 * their quietest to a user who holds fewer.
 *
 * Any other connection is a visitor: it is silent, between requests, or of no known user. Visitors share
 * the descriptors that are left, and the oldest makes way for a new one, so that no number of them can keep a
 * user out. An admin's request, or one that frees room, is served as a visitor if it gets no seat.
 */
#include <sys/param.h>
#include <sys/resource.h>

#include "gateway/http/internal.h"
#include "kernelgate/memory.h"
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
static struct metric unseated = {.name = "kernelgate_connections_unseated_total",
                                 .help = "Connections of the user with the most, closed for another user's."};

void capacity_init(struct http_server *server)
{
    struct rlimit descriptors = {0};
    getrlimit(RLIMIT_NOFILE, &descriptors);
    server->max_sockets = descriptors.rlim_cur - MIN(RESERVED_DESCRIPTORS, descriptors.rlim_cur / 2);
    size_t wanted = (size_t)settings_integer(server->gateway->settings, "gateway.max_connections");
    server->max_connections = MIN(wanted, server->max_sockets - MIN(MIN_VISITORS, server->max_sockets / 4));
    TAILQ_INIT(&server->visitors);
}

void capacity_remove(struct connection *connection)
{
    holding_remove(&connection->seat.holding);
    if (!connection->is_visitor)
        return;
    connection->is_visitor = false;
    TAILQ_REMOVE(&connection->server->visitors, connection, visitor_link);
    connection->server->visitor_count--;
}

void capacity_add_visitor(struct connection *connection)
{
    struct http_server *server = connection->server;
    capacity_remove(connection);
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

int capacity_fail_full(const struct http_server *server, struct failure *failure)
{
    failure_set(failure, FAILURE_NO_CAPACITY, "This gateway already has its limit of %zu connections.",
                server->max_connections);
    return failure_hint(failure, "Try again shortly. The operator can raise gateway.max_connections and the "
                                 "limit on open files, or add a gateway.");
}

void http_seat_take(struct http_server *server, struct http_seat *seat, const char *user,
                    void (*on_unseated)(struct http_seat *seat, const char *reason))
{
    seat->on_unseated = on_unseated;
    shares_add(&server->seats, &seat->holding, user, 1);
}

static void on_unseated(struct http_seat *seat, const char *reason)
{
    struct connection *connection = CONTAINER_OF(seat, struct connection, seat);
    struct failure failure;
    failure_set(&failure, FAILURE_NO_CAPACITY, "%s", reason);
    if (connection->exchange)
        http_connection_refuse(connection, failure_http_status(failure.code), &failure);
    http_connection_close(connection);
}

/* True if a seat is free, or has been freed. */
static bool free_seat_for(struct http_server *server, const char *user)
{
    if (server->seats.total < server->max_connections)
        return true;
    /* Take a seat only from someone who would still have as many as `user` afterwards. Otherwise the two
     * would keep taking it from each other. */
    size_t wanted = shares_held_by(&server->seats, user) + 1;
    struct holding *surplus = shares_find_surplus(&server->seats, wanted);
    if (!surplus)
        return false;
    struct http_seat *seat = CONTAINER_OF(surplus, struct http_seat, holding);
    holding_remove(surplus);
    metric_add(&unseated, NULL, 1);
    seat->on_unseated(seat, "This gateway is full, so this connection went to a user who had fewer.");
    return true;
}

int http_find_seat(struct http_request *request, const char *user, bool required, struct failure *failure)
{
    struct connection *connection = exchange_of(request)->connection;
    struct http_server *server = connection->server;
    capacity_remove(connection);
    if (user[0] != '\0' && free_seat_for(server, user)) {
        http_seat_take(server, &connection->seat, user, on_unseated);
        return 0;
    }
    capacity_add_visitor(connection);
    return required ? capacity_fail_full(server, failure) : 0;
}
