/* Passes a request on to a server in a session, and its reply back. */
#ifndef GATEWAY_PORTS_PROXY_H
#define GATEWAY_PORTS_PROXY_H

#include "gateway/http/http.h"

/* The handler of a BODY_STREAM route whose caller is from caller_for_port. */
void port_proxy_serve(struct http_request *request);
/* That route's refuser. `unavailable` is 502, and a browser gets plain text. */
void port_proxy_refuse(struct http_request *request, const struct failure *failure);

#endif
