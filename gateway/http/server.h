/* The listening socket and its HTTP connections. */
#ifndef GATEWAY_HTTP_SERVER_H
#define GATEWAY_HTTP_SERVER_H

#include "gateway/http/http.h"
#include "kernelgate/shares.h"

/* Serves the socket that `gateway.listen` names as fd:N, and sets `gateway->loopback`. NULL on failure. */
struct http_server *http_server_new(struct gateway *gateway, http_handler on_request,
                                    struct failure *failure);
/* As in 127.0.0.1:8787. */
const char *http_server_address(const struct http_server *server);

/* Takes no more connections, and ends idle ones and open-ended streams. Other requests may finish. */
void http_server_stop(struct http_server *server);
/* Ends every connection. */
void http_server_close(struct http_server *server);
/* After the loop has ended. */
void http_server_free(struct http_server *server);

/* One of gateway.max_connections. Renew its holding whenever it is used, and remove that to give it back. */
struct http_seat {
    struct holding holding;
    /* It has gone to another user: close the connection without waiting for its client. */
    void (*on_unseated)(struct http_seat *seat, const char *reason);
};

/* For the socket that http_hand_over has just given: takes over the seat that its request had. */
void http_seat_take(struct http_server *server, struct http_seat *seat, const char *user,
                    void (*on_unseated)(struct http_seat *seat, const char *reason));

/*
 * Finishes a request by giving up its socket: returns a descriptor of the caller's own, and appends to
 * `unread` what the client sent after the request. If that fails, the request is refused and this returns -1.
 */
int http_hand_over(struct http_request *request, struct buffer *unread);

#endif
