/*
 * One HTTP request and its reply, as its handler sees them.
 *
 * A handler must finish each request exactly once, now or later: by an http_reply*, http_fail, http_end,
 * http_abort or websocket_accept. The request is valid until then, EVEN IF ITS CLIENT HAS GONE (what is
 * written is dropped), and not afterwards. So a short wait needs no cancelling; a long one should use
 * http_on_gone. No function here calls one of the handler's callbacks before it returns, but for the refuser
 * in http_fail.
 */
#ifndef GATEWAY_HTTP_HTTP_H
#define GATEWAY_HTTP_HTTP_H

#include <netinet/in.h>

#include "gateway/gateway.h"
#include "kernelgate/buffer.h"

struct http_request {
    struct gateway *gateway;
    const char *method;
    const char *path;   /* As sent, less the query and the public URL's prefix. */
    const char *query;  /* As sent, without the `?`; "" if there is none. */
    struct buffer body; /* A handler may take it, with buffer_take. */
    json_t *json;       /* Borrowed; a handler may change it or keep a reference. */

    /* Whoever dispatches the request sets these for the handler. This folder never reads them. */
    const struct route *route;
    struct caller *caller;
    void *shared_state; /* What the handler shares with other requests. */
    void *data;         /* The handler's own. */
};

typedef void (*http_handler)(struct http_request *request);
typedef void (*http_refuser)(struct http_request *request, const struct failure *failure);
typedef void (*http_callback)(void *arg);

/* Reading. Each string is borrowed from the request, and NULL if absent. */

/* `name` in lower case. Repeated headers are joined. Not checked for UTF-8: see json_from_bytes. */
const char *http_header(const struct http_request *request, const char *name);
/* These two are percent-decoded, valid UTF-8 and free of NUL; any other request has been refused. */
const char *http_param(const struct http_request *request, const char *name);
const char *http_query(const struct http_request *request, const char *name);
/* For a guard that learns from a credential what other routes have in their path. Copies `value`. */
void http_set_param(struct http_request *request, const char *name, const char *value);
/* These two leave `*value` alone if the argument is absent. */
int http_query_integer(const struct http_request *request, const char *name, int64_t min, int64_t max,
                       int64_t *value, struct failure *failure);
int http_query_flag(const struct http_request *request, const char *name, bool *value,
                    struct failure *failure);
const char *http_cookie(const struct http_request *request, const char *name);
/* Whether a comma-separated header, such as Accept, lists `item`; case and ;parameters are ignored. */
bool http_header_lists(const struct http_request *request, const char *name, const char *item);
/* -1 for a chunked body. */
int64_t http_content_length(const struct http_request *request);
/* The socket's other end, as address.h holds it. No header changes this. */
struct in6_addr http_peer(const struct http_request *request);
/* Where this client reaches the gateway, with no final slash, as in https://example.org/python. */
const char *http_base_url(const struct http_request *request);

/*
 * For a streamed body. Pieces are at most 64 kB. `on_end` comes only for a body that arrived whole; one that
 * is cut, broken, stalled or too large counts as the client going. A handler may reply before the body has
 * ended.
 */
void http_read_body(struct http_request *request, void (*on_data)(void *arg, const char *data, size_t size),
                    http_callback on_end, void *arg);
/* No piece, and no end, arrives while paused. */
void http_pause_body(struct http_request *request);
void http_resume_body(struct http_request *request);

/*
 * Called at most once, if the client leaves, the request is cut off or the gateway stops. The handler must
 * still finish the request, there or later. If the client has gone already, it is called soon.
 */
void http_on_gone(struct http_request *request, http_callback on_gone, void *arg);
bool http_is_gone(const struct http_request *request);

/* Replying. */

/* Before the reply begins. Control characters in the value become spaces. */
void http_set_header(struct http_request *request, const char *name, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Copies `data`. `content_type` is NULL for an empty reply. */
void http_reply(struct http_request *request, int status, const char *content_type, const void *data,
                size_t size);
/* Takes `body`. Its strings and numbers must not be changed in place afterwards. */
void http_reply_json(struct http_request *request, int status, json_t *body);
/* The same, as the last part of a reply that has begun. */
void http_end_json(struct http_request *request, json_t *body);
/* Replies through the request's refuser; if the reply has begun, aborts it. */
void http_fail(struct http_request *request, const struct failure *failure);
/* http_fail with a failure made on the spot. */
void http_refuse(struct http_request *request, enum failure_code code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Sends the headers now. `length` is -1 for a chunked reply, which proxies are told not to buffer. */
void http_begin(struct http_request *request, int status, const char *content_type, int64_t length);
bool http_has_begun(const struct http_request *request);
/*
 * Copies `data`. False means that the client is behind: stop producing until `on_drain`. A client that is
 * hundreds of MB behind, or reads nothing for gateway.client_timeout_s, is dropped.
 */
bool http_write(struct http_request *request, const void *data, size_t size);
/* One server-sent event. `id` and `name` may be NULL; `data` must be one line. */
bool http_write_event(struct http_request *request, const char *id, const char *name, const char *data,
                      size_t size);
void http_on_drain(struct http_request *request, http_callback on_drain, void *arg);
/* After http_begin: writes `filler`, which must outlive the request, after each silent interval. */
void http_keep_alive(struct http_request *request, uint64_t interval_ms, const char *filler);
void http_end(struct http_request *request);
/* Closes after what was written, with no last chunk, so that the client sees a broken reply. */
void http_abort(struct http_request *request);

/* Sets `request->json` from `request->body`. It may run on another thread, and must change nothing else. */
typedef int http_body_parser(struct http_request *request, struct failure *failure);
typedef void http_parsed_handler(struct http_request *request, struct failure *failure);
/* Runs `parser`, off the loop if the body is large. `handler` is not called if the client leaves meanwhile.
 */
void http_parse_body(struct http_request *request, http_body_parser *parser, http_parsed_handler *handler);

#endif
