/*
 * For the server's `on_request`, which gets each request once its head is in, and decides what becomes of it.
 * It ends by finishing the request or by calling http_serve, now or later. Handlers need none of this.
 */
#ifndef GATEWAY_HTTP_DISPATCH_H
#define GATEWAY_HTTP_DISPATCH_H

#include "gateway/http/http.h"
#include "gateway/http/target.h"

/* Refuses a path or query that is not text. Such a target is only partly taken apart. */
int http_check_target(const struct http_request *request, struct failure *failure);
const struct target *http_target(const struct http_request *request);
/* Fills in what http_param gives, from a pattern that the target matches. */
void http_bind_params(struct http_request *request, const char *pattern);
/* What http_fail replies through. NULL is the default shape. */
void http_set_refuser(struct http_request *request, http_refuser refuse);
/* Finishes the request with a failure in the default shape. */
void http_fail_as(struct http_request *request, int status, const struct failure *failure);

/*
 * Counts the connection against `user`'s share of gateway.max_connections. If the user is "", or there is no
 * seat, the connection stays a visitor, which may be closed to make room. That is a failure if `required`.
 */
int http_find_seat(struct http_request *request, const char *user, bool required, struct failure *failure);
/* Refuses a Transfer-Encoding that the server cannot undo. */
int http_check_coding(const struct http_request *request, struct failure *failure);

/* Runs `handle` once the body is in, or at once if `streamed`. A body past the limit is refused. */
void http_serve(struct http_request *request, http_handler handle, bool streamed, size_t max_body_bytes);

/* Called exactly once, as the request is freed. */
void http_on_free(struct http_request *request, http_callback on_free, void *arg);
/* Answers in place of the handler, unless its reply has begun. To the handler, the client has gone. */
void http_cut_off(struct http_request *request, const struct failure *failure);

#endif
