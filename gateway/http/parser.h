/* Reads HTTP/1 requests and replies with llhttp, one step at a time. No I/O. */
#ifndef GATEWAY_HTTP_PARSER_H
#define GATEWAY_HTTP_PARSER_H

#include "kernelgate/json.h"

enum {
    HTTP_MAX_HEAD_BYTES = 65536,
    HTTP_MAX_HEADERS = 500
};

struct http_head {
    const char *method;
    int status;             /* Of a reply. Its Set-Cookie headers are joined by line feeds. */
    char *target;           /* Owned. */
    json_t *headers;        /* Owned; by lower-case name. The values need not be UTF-8. */
    int64_t content_length; /* -1 for a chunked body, or a reply that gives no length. */
    bool keep_alive;
    bool http_1_0;
};

enum parse_step {
    PARSE_MORE,     /* All the bytes were used. */
    PARSE_HEAD,     /* The headers are in, and a body follows. */
    PARSE_COMPLETE, /* The request has ended. If it has no body, no PARSE_HEAD came before. */
    PARSE_TOO_LARGE,
    PARSE_BROKEN,
};

struct http_parser;

/* It reads one request. */
struct http_parser *http_parser_new(void);
/* It reads one reply, which may be an interim one. */
struct http_parser *http_parser_new_for_reply(bool to_head_request);
void http_parser_free(struct http_parser *parser);

/* Reads up to the next step, sets `*used`, and appends what it finds of the body to `body`. */
enum parse_step http_parser_feed(struct http_parser *parser, const char *data, size_t size, size_t *used,
                                 struct buffer *body);
/* Once, after PARSE_HEAD or PARSE_COMPLETE. */
struct http_head http_parser_take_head(struct http_parser *parser);
/* Whether it is in the body of a reply that only the end of the connection ends. */
bool http_parser_ends_at_close(const struct http_parser *parser);
/* After PARSE_BROKEN. */
const char *http_parser_error(const struct http_parser *parser);

void http_head_free(struct http_head *head);

#endif
