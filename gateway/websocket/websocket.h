/*
 * A WebSocket, as a door sees it. It is valid until `on_close`, which comes exactly once. No function here
 * calls a handler before it returns. The gateway itself pings, and closes with 1009 on a message past the
 * limit, 1008 when the caller's token ends, 1012 when it stops, and 1013 when it is full and another
 * user is owed the connection.
 */
#ifndef GATEWAY_WEBSOCKET_WEBSOCKET_H
#define GATEWAY_WEBSOCKET_WEBSOCKET_H

#include "gateway/http/http.h"

struct websocket;

struct websocket_handlers {
    /*
     * Turns a whole message, whose text is valid UTF-8, into JSON, or sets the failure and gives NULL. For a
     * large message it runs on another thread, and the socket's next messages wait.
     */
    json_t *(*parse)(const char *data, size_t size, bool binary, struct failure *failure);
    /* What `parse` gave, borrowed, for a message of `size` bytes. `failure` is set if `message` is NULL. */
    void (*on_message)(void *arg, json_t *message, size_t size, const struct failure *failure);
    /* Optional. The queue has emptied, after a send returned false. */
    void (*on_drain)(void *arg);
    void (*on_close)(void *arg);
    size_t max_message_bytes; /* 0 means REQUEST_MAX_BYTES. */
};

/* Whether the client offered this subprotocol. */
bool websocket_offers(const struct http_request *request, const char *subprotocol);

/*
 * Finishes the request, whatever it returns. `subprotocol` is the one to select, or NULL. `handlers` must be
 * static. Returns NULL, and never calls a handler, if the request was no valid upgrade (it is refused) or its
 * client has gone.
 */
struct websocket *websocket_accept(struct http_request *request, const char *subprotocol,
                                   const struct websocket_handlers *handlers, void *arg);

const struct caller *websocket_caller(const struct websocket *socket);

/*
 * Each queues a copy of one message. False means that the client is behind: stop producing until `on_drain`.
 * Nothing is read from a client while it is far behind; one that is hundreds of MB behind is dropped.
 */
bool websocket_send_text(struct websocket *socket, const char *data, size_t size);
bool websocket_send_binary(struct websocket *socket, const void *data, size_t size);
/* Takes `message`. */
bool websocket_send_json(struct websocket *socket, json_t *message);
/* To save the copy, append a message to what the first of these gives. The second takes it. */
struct buffer websocket_begin_message(size_t expected_size);
bool websocket_send_message(struct websocket *socket, struct buffer message, bool binary);

/* Stops and restarts the delivery of messages, for a door that has too many in hand. */
void websocket_pause(struct websocket *socket);
void websocket_resume(struct websocket *socket);

/* Closes after what was queued. No more messages arrive, later sends are dropped, and `on_close` follows. */
void websocket_close(struct websocket *socket, int code, const char *reason);

#endif
