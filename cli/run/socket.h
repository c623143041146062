/* A client of /v1/ws that connects again by itself. What was not yet sent when a connection broke is dropped.
 */
#ifndef CLI_RUN_SOCKET_H
#define CLI_RUN_SOCKET_H

#include <uv.h>

#include "cli/endpoint.h"

struct socket;

struct socket_callbacks {
    void (*opened)(void *context);
    void (*received)(void *context, json_t *message); /* Borrowed. */
    void (*lost)(void *context, const char *reason);  /* After each connection or attempt that ends. */
};

struct socket *socket_open(uv_loop_t *loop, const struct endpoint *endpoint,
                           const struct socket_callbacks *callbacks, void *context);
/* Does nothing while there is no connection. */
void socket_send(struct socket *socket, const json_t *message);

/* Call it outside the loop, once every other handle is closing; it runs the loop to its end. */
void socket_free(struct socket *socket);

#endif
