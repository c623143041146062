/* For a handler that passes requests on to another server, and its replies back. */
#ifndef GATEWAY_HTTP_RELAY_H
#define GATEWAY_HTTP_RELAY_H

#include "gateway/http/http.h"

/* The path and query exactly as they were sent. */
const char *http_raw_target(const struct http_request *request);
/* By lower-case name; borrowed. */
json_t *http_all_headers(const struct http_request *request);

/*
 * http_begin without the headers that suit only our own replies, such as Cache-Control. Since no filler can
 * be sent to test it, a client that stops sending from now on counts as gone.
 */
void http_begin_relayed(struct http_request *request, int status, int64_t length);
/*
 * Replies 101 to a request that has no body. From now on http_read_body gives all that the client sends, with
 * no end and no time limit, and http_write sends bytes as they are. http_end closes the connection.
 */
void http_switch_protocols(struct http_request *request, const char *protocol);

#endif
