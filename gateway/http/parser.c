#include "gateway/http/parser.h"

#include <ctype.h>
#include <llhttp.h>
#include <stdlib.h>
#include <string.h>

#include "kernelgate/memory.h"
#include "kernelgate/text.h"

enum {
    NO_BODY = 1 /* For llhttp, from on_headers_complete. */
};

struct http_parser {
    llhttp_t llhttp;
    struct buffer target, name, value;
    struct http_head head;
    struct buffer *body; /* Borrowed while feeding. */
    size_t head_bytes, header_count;
    bool head_done, complete, to_head_request;
};

static int on_url(llhttp_t *llhttp, const char *data, size_t size)
{
    struct http_parser *parser = llhttp->data;
    buffer_append(&parser->target, data, size);
    return 0;
}

/* Trailers come through these callbacks too, and are dropped: they must not pass for headers. */
static int on_header_field(llhttp_t *llhttp, const char *data, size_t size)
{
    struct http_parser *parser = llhttp->data;
    if (!parser->head_done)
        buffer_append(&parser->name, data, size);
    return 0;
}

static int on_header_value(llhttp_t *llhttp, const char *data, size_t size)
{
    struct http_parser *parser = llhttp->data;
    if (!parser->head_done)
        buffer_append(&parser->value, data, size);
    return 0;
}

static int on_header_value_complete(llhttp_t *llhttp)
{
    struct http_parser *parser = llhttp->data;
    if (parser->name.size == 0)
        return 0;
    /* Joining a repeated header copies what came before. */
    if (++parser->header_count > HTTP_MAX_HEADERS)
        return -1;
    for (size_t i = 0; i < parser->name.size; i++)
        parser->name.data[i] = (char)tolower((unsigned char)parser->name.data[i]);
    size_t length = parser->value.size;
    while (length > 0 && isblank((unsigned char)parser->value.data[length - 1]))
        length--;

    const char *earlier = json_string_value(json_object_get(parser->head.headers, parser->name.data));
    const char *separator = strcmp(parser->name.data, "cookie") == 0 ? "; " : ", ";
    if (llhttp->type == HTTP_RESPONSE && strcmp(parser->name.data, "set-cookie") == 0)
        separator = "\n";
    char *value = text_format("%s%s%.*s", earlier ? earlier : "", earlier ? separator : "", (int)length,
                              length > 0 ? parser->value.data : "");
    json_object_set_new_nocheck(parser->head.headers, parser->name.data, json_string_nocheck(value));
    free(value);
    buffer_truncate(&parser->name, 0);
    buffer_truncate(&parser->value, 0);
    return 0;
}

static int on_headers_complete(llhttp_t *llhttp)
{
    struct http_parser *parser = llhttp->data;
    bool chunked = (llhttp->flags & F_CHUNKED) != 0;
    parser->head_done = true;
    parser->head.method = llhttp_method_name(llhttp->method);
    parser->head.http_1_0 = llhttp->http_major < 1 || llhttp->http_minor == 0;
    parser->head.keep_alive = llhttp_should_keep_alive(llhttp) && !parser->head.http_1_0;
    parser->head.content_length =
        llhttp->content_length > INT64_MAX ? INT64_MAX : (int64_t)llhttp->content_length;
    if (chunked)
        parser->head.content_length = -1;
    /* Whether to upgrade is the route's choice. To the parser, every request is a plain one. */
    llhttp->upgrade = 0;
    if (llhttp->type == HTTP_RESPONSE) {
        int status = parser->head.status = llhttp->status_code;
        if (!(llhttp->flags & F_CONTENT_LENGTH))
            parser->head.content_length = -1;
        if (parser->to_head_request || status < 200 || status == 204 || status == 304)
            return NO_BODY;
    }
    return parser->head.content_length != 0 ? HPE_PAUSED : 0;
}

static int on_body(llhttp_t *llhttp, const char *data, size_t size)
{
    struct http_parser *parser = llhttp->data;
    buffer_append(parser->body, data, size);
    return 0;
}

static int on_message_complete(llhttp_t *llhttp)
{
    struct http_parser *parser = llhttp->data;
    parser->complete = true;
    return HPE_PAUSED;
}

static const llhttp_settings_t callbacks = {
    .on_url = on_url,
    .on_header_field = on_header_field,
    .on_header_value = on_header_value,
    .on_header_value_complete = on_header_value_complete,
    .on_headers_complete = on_headers_complete,
    .on_body = on_body,
    .on_message_complete = on_message_complete,
};

static struct http_parser *parser_new(llhttp_type_t type, bool to_head_request)
{
    struct http_parser *parser = memory_new(sizeof *parser);
    llhttp_init(&parser->llhttp, type, &callbacks);
    parser->llhttp.data = parser;
    parser->head.headers = json_object();
    parser->to_head_request = to_head_request;
    return parser;
}

struct http_parser *http_parser_new(void)
{
    return parser_new(HTTP_REQUEST, false);
}

struct http_parser *http_parser_new_for_reply(bool to_head_request)
{
    return parser_new(HTTP_RESPONSE, to_head_request);
}

void http_parser_free(struct http_parser *parser)
{
    if (!parser)
        return;
    buffer_free(&parser->target);
    buffer_free(&parser->name);
    buffer_free(&parser->value);
    http_head_free(&parser->head);
    free(parser);
}

enum parse_step http_parser_feed(struct http_parser *parser, const char *data, size_t size, size_t *used,
                                 struct buffer *body)
{
    bool in_head = !parser->head_done;
    if (in_head && size > HTTP_MAX_HEAD_BYTES - parser->head_bytes)
        size = HTTP_MAX_HEAD_BYTES - parser->head_bytes;

    parser->body = body;
    llhttp_errno_t status = llhttp_execute(&parser->llhttp, data, size);
    *used = status == HPE_PAUSED ? (size_t)(llhttp_get_error_pos(&parser->llhttp) - data) : size;
    if (status == HPE_PAUSED) {
        llhttp_resume(&parser->llhttp);
        return parser->complete ? PARSE_COMPLETE : PARSE_HEAD;
    }
    if (status != HPE_OK)
        return parser->header_count > HTTP_MAX_HEADERS ? PARSE_TOO_LARGE : PARSE_BROKEN;
    if (in_head)
        parser->head_bytes += size;
    return in_head && parser->head_bytes == HTTP_MAX_HEAD_BYTES ? PARSE_TOO_LARGE : PARSE_MORE;
}

struct http_head http_parser_take_head(struct http_parser *parser)
{
    struct http_head head = parser->head;
    head.target = text_copy(parser->target.size > 0 ? parser->target.data : "");
    parser->head.headers = NULL;
    return head;
}

bool http_parser_ends_at_close(const struct http_parser *parser)
{
    return parser->head_done && llhttp_message_needs_eof(&parser->llhttp);
}

const char *http_parser_error(const struct http_parser *parser)
{
    return llhttp_get_error_reason(&parser->llhttp);
}

void http_head_free(struct http_head *head)
{
    free(head->target);
    json_decref(head->headers);
    *head = (struct http_head){0};
}
