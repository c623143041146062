/* Finds our own tokens in a request, which a client may send to a port out of habit. */
#ifndef GATEWAY_PORTS_OWN_TOKENS_H
#define GATEWAY_PORTS_OWN_TOKENS_H

#include "gateway/http/http.h"

/* `headers` is borrowed, and lists the names of those that hold a live token, or may. */
typedef void own_tokens_callback(struct http_request *request, const json_t *headers);

/* Calls back once, and before returning if it need not ask Redis. */
void own_tokens_find(struct http_request *request, own_tokens_callback *callback);

#endif
