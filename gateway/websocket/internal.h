/* What the files of this folder share. */
#ifndef GATEWAY_WEBSOCKET_INTERNAL_H
#define GATEWAY_WEBSOCKET_INTERNAL_H

#include <libwebsockets.h>

#include "gateway/auth/auth.h"
#include "gateway/http/server.h"
#include "gateway/websocket/websocket.h"
#include "kernelgate/deferred.h"

enum {
    WEBSOCKET_FRAGMENT_BYTES = 256 * 1024,
    CLOSE_REASON_SIZE = 124
};
enum {
    CLOSE_NOT_UTF8 = 1007,
    CLOSE_POLICY = 1008,
    CLOSE_TOO_LARGE = 1009,
    CLOSE_RESTARTING = 1012,
    CLOSE_TRY_LATER = 1013
};

struct websocket_server {
    struct gateway *gateway;
    struct lws_context *context; /* libwebsockets clears this once it has freed it. */
    struct lws_vhost *vhost;
    uv_timer_t ping_timer;
    LIST_HEAD(, websocket) sockets;

    /* Set within the call that adopts a socket: its first callbacks have no other way to learn these. */
    struct websocket *adopting;
    const char *subprotocol;
};

struct websocket {
    struct websocket_server *server;
    LIST_ENTRY(websocket) link;
    struct lws *wsi; /* NULL unless it is established. */
    const struct websocket_handlers *handlers;
    void *arg;
    struct caller caller;
    struct auth_watch token_watch;
    uint64_t opened_at_ms;
    struct http_seat seat;
    struct deferred later, flushing;

    struct buffer incoming;  /* The pieces of a message so far. */
    struct parsing *parsing; /* A large message, while it is parsed off the loop. */
    STAILQ_HEAD(, outgoing) queue;
    size_t queued_bytes;

    int silent_intervals;
    int unsent_bytes; /* In the system's buffer, at the last ping interval. */
    bool ping_due;
    bool blocked;       /* The last write was not taken whole. */
    bool behind;        /* The door was told to stop, and is owed `on_drain`. */
    bool paused;        /* By the door. */
    bool held;          /* Until websocket_accept has returned. */
    bool input_stopped; /* libwebsockets has been told to deliver nothing. */
    bool dropped;       /* To be closed with no goodbye. */
    bool said_goodbye;
    int close_code; /* 0 until it is closing. */
    char close_reason[CLOSE_REASON_SIZE];
};

/* These two return -1 to drop the connection. */
int websocket_on_writable(struct websocket *socket);
int websocket_on_receive(struct websocket *socket, const char *data, size_t size);
void websocket_on_ping_interval(struct websocket *socket);
void websocket_on_closed(struct websocket *socket);
void websocket_on_unseated(struct http_seat *seat, const char *reason);

/* Delivers nothing until the loop's next turn. */
void websocket_hold(struct websocket *socket);

#endif
