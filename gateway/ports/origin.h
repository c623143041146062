/* Where sessions' ports are served: each on a name of its own, beneath ports.url or else beneath localhost.
 */
#ifndef GATEWAY_PORTS_ORIGIN_H
#define GATEWAY_PORTS_ORIGIN_H

#include "gateway/http/http.h"

int port_origin_check_settings(const struct settings *settings, struct failure *failure);

/* "http" or "https". */
const char *port_origin_scheme(const struct http_request *request);
/* What follows the name and its dot, as in localhost:8787, to free(). NULL if this client could reach none.
 */
char *port_origin_domain(const struct http_request *request, struct failure *failure);

#endif
