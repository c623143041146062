/* What this folder shares. An exchange is one request and its reply; a connection has one at a time. */
#ifndef GATEWAY_HTTP_INTERNAL_H
#define GATEWAY_HTTP_INTERNAL_H

#include "gateway/http/dispatch.h"
#include "gateway/http/parser.h"
#include "gateway/http/relay.h"
#include "gateway/http/server.h"
#include "gateway/http/target.h"
#include "kernelgate/deferred.h"

enum {
    HTTP_READ_BYTES = 65536
};

struct http_server {
    struct gateway *gateway;
    http_handler on_request; /* See dispatch.h. */
    uv_tcp_t listener;
    char address[80];
    char *public_url;   /* Without a final slash; "" if unset. */
    const char *prefix; /* The path within `public_url`. */
    uint64_t client_timeout_ms, keep_alive_ms;
    LIST_HEAD(, connection) connections;
    TAILQ_HEAD(, connection) visitors; /* Oldest first; see capacity.c. */
    struct shares seats;
    size_t visitor_count, max_connections, max_sockets;
    unsigned accepted_count;
    struct deferred accept_later;
    char read_space[HTTP_READ_BYTES];
};

struct connection {
    struct http_server *server;
    LIST_ENTRY(connection) link;
    TAILQ_ENTRY(connection) visitor_link;
    struct http_seat seat;
    uv_tcp_t socket;
    uv_timer_t timer;
    uv_write_t write;
    uv_shutdown_t shutdown;
    int open_handles;
    struct deferred pump;

    struct http_parser *parser; /* NULL between requests. */
    struct exchange *exchange;
    struct buffer input;   /* Not yet parsed. */
    struct buffer output;  /* Not yet given to libuv. */
    struct buffer writing; /* libuv's, until the write ends. */

    uint64_t read_deadline_ms; /* When a wait for the client's bytes ends; 0 if there is no such wait. */
    uint64_t written_at_ms;    /* When a write last began or got further. */
    size_t unwritten;          /* What the client had yet to take then. */
    uint64_t probed_at_ms;     /* 0 unless the client stopped sending before its reply had ended. */
    size_t sent_early;         /* How much of the next output the probe has sent already. */

    struct in6_addr peer;
    bool reading;
    bool peer_closed;
    bool is_visitor;
    bool ending; /* No more requests: send the output, then close. */
    bool shut_down;
    bool closing;
};

enum exchange_phase {
    PHASE_DISPATCHING, /* The server's `on_request` holds the request. */
    PHASE_READING,     /* The server holds it while it reads the body. */
    PHASE_HANDLING,    /* The handler holds it. */
};

struct exchange {
    struct http_request request;
    struct connection *connection; /* NULL once the client has gone. */
    enum exchange_phase phase;
    struct http_head head;
    struct target target;
    struct failure *bad_target; /* Owned; usually NULL. */
    json_t *params;
    json_t *texts; /* Strings made for the handler to borrow. */
    http_handler handle;
    http_refuser refuse;
    struct in6_addr peer;

    size_t body_bytes, max_body_bytes;
    bool body_complete;
    bool body_paused;
    void (*on_body)(void *arg, const char *data, size_t size);
    http_callback on_body_end; /* Cleared once called. */
    void *body_arg;

    struct deferred report_gone;
    http_callback on_gone, on_drain, on_free;
    void *gone_arg, *drain_arg, *free_arg;

    struct buffer reply_headers;
    bool begun, chunked, behind;
    bool relayed, switched;   /* See relay.h. */
    int64_t reply_bytes_left; /* Of a streamed reply with a length. */
    const char *filler;
    uint64_t filler_interval_ms, replied_at_ms;
};

static inline struct exchange *exchange_of(const struct http_request *request)
{
    return (struct exchange *)request;
}

void http_connection_accept(struct http_server *server);
/* Has the connection look at its state on the loop's next turn. */
void http_connection_wake(struct connection *connection);
/* Gives up on the exchange, if any, and closes once the output has been sent. */
void http_connection_end(struct connection *connection);
void http_connection_close(struct connection *connection);
/* Answers in place of the handler unless its reply has begun, and ends the connection. */
void http_connection_refuse(struct connection *connection, int status, const struct failure *failure);

void capacity_init(struct http_server *server);
/* Makes it the newest visitor, which may close the oldest. */
void capacity_add_visitor(struct connection *connection);
/* Gives up its seat, or its place among the visitors. */
void capacity_remove(struct connection *connection);
int capacity_fail_full(const struct http_server *server, struct failure *failure);

/* For a client that has sent a whole request and then closed its side: whether it has closed the other too.
 */
bool half_close_has_left(struct connection *connection, uint64_t now_ms);
uint64_t half_close_next_check_ms(const struct connection *connection, uint64_t now_ms);

/* Checks and dispatches the request whose head the connection has just read. */
void exchange_start(struct connection *connection, bool body_complete);
bool exchange_wants_body(const struct exchange *exchange);
/* Passes on what has arrived in the request's `body`. The exchange may be finished afterwards. */
void exchange_take_body(struct exchange *exchange, size_t new_bytes);
/* Parts the exchange from its connection, and tells the handler. */
void exchange_abandon(struct exchange *exchange);
void exchange_finish(struct exchange *exchange);

/* A whole reply in the default shape, after which the connection closes. */
void reply_append_refusal(struct buffer *out, int status, const struct failure *failure);
/* http_reply, which may empty `body` rather than copy it. */
void reply_with_buffer(struct exchange *exchange, int status, const char *content_type, struct buffer *body);

#endif
