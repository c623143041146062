/* Which headers pass between a client and a server in a session. That server is not trusted. */
#ifndef GATEWAY_PORTS_HEADS_H
#define GATEWAY_PORTS_HEADS_H

#include "gateway/http/http.h"

/* Whether the client asks to change to another protocol, such as WebSocket. */
bool heads_wants_upgrade(const struct http_request *request);

/* The request's line and headers, as the server gets them. `withheld` lists more headers to leave out. */
void heads_write_request(const struct http_request *request, const json_t *withheld, struct buffer *out);

/* Sets on the client's reply those of the server's headers that may pass. */
void heads_copy_reply(struct http_request *request, json_t *headers);

#endif
