/* libwebsockets' context, which carries every socket that websocket_accept has handed to it. */
#ifndef GATEWAY_WEBSOCKET_SERVER_H
#define GATEWAY_WEBSOCKET_SERVER_H

#include "gateway/gateway.h"

/* Raise the limit on open files first: it sizes a table now. NULL on failure. */
struct websocket_server *websocket_server_new(struct gateway *gateway, struct failure *failure);
/* Closes each socket with 1012, after what was queued. */
void websocket_server_stop(struct websocket_server *server);
/* Drops those that are left. */
void websocket_server_close(struct websocket_server *server);
/* After the loop has run out of work, and before it is closed. */
void websocket_server_free(struct websocket_server *server);

#endif
