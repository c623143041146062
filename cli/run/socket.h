/* A WebSocket that connects again by itself. What was not yet sent when a connection broke is dropped. */
#ifndef CLI_RUN_SOCKET_H
#define CLI_RUN_SOCKET_H

#include <uv.h>

#include "cli/endpoint.h"

struct socket;

struct socket_callbacks {
    void (*opened)(void *context);
    void (*received)(void *context, json_t *message); /* Borrowed. */
    void (*lost)(void *context, const char *reason);  /* After each connection or attempt that ends. */
    void (*received_bytes)(void *context, const char *data, size_t size); /* Optional: binary messages. */
    void (*sent_all)(void *context);                                      /* Optional. */
};

struct socket *socket_open(uv_loop_t *loop, const struct endpoint *endpoint, const char *path,
                           const struct socket_callbacks *callbacks, void *context);
/* For the next attempt. */
void socket_set_path(struct socket *socket, const char *path);
/* These do nothing while there is no connection. */
void socket_send(struct socket *socket, const json_t *message);
void socket_send_bytes(struct socket *socket, const char *data, size_t size);

/* Call it outside the loop, once every other handle is closing; it runs the loop to its end. */
void socket_free(struct socket *socket);

#endif
