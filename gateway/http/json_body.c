/* JSON bodies, in and out. A large one is read or written in libuv's pool, so that no other client waits. */
#include <stdlib.h>
#include <string.h>

#include "gateway/http/internal.h"
#include "kernelgate/memory.h"
#include "kernelgate/offload.h"

enum {
    HEAD_ROOM_BYTES = 1024
};

struct reading {
    struct offload offload;
    struct exchange *exchange;
    http_body_parser *parse;
    http_parsed_handler *handle;
    struct failure failure;
};

struct writing {
    struct offload offload;
    struct http_request *request;
    int status; /* 0 if the reply has begun. */
    json_t *body;
    struct buffer text;
};

static void read_body(struct offload *offload)
{
    struct reading *reading = CONTAINER_OF(offload, struct reading, offload);
    reading->parse(&reading->exchange->request, &reading->failure);
}

static void on_read(struct offload *offload)
{
    struct reading *reading = CONTAINER_OF(offload, struct reading, offload);
    if (!reading->exchange->connection)
        exchange_finish(reading->exchange);
    else
        reading->handle(&reading->exchange->request, &reading->failure);
    free(reading);
}

void http_parse_body(struct http_request *request, http_body_parser *parser, http_parsed_handler *handler)
{
    struct reading *reading = memory_new(sizeof *reading);
    *reading = (struct reading){{read_body, on_read}, exchange_of(request), parser, handler};
    offload_run(request->gateway->loop, &reading->offload, request->body.size);
}

/* The loop may change a reply's objects and arrays while the pool writes it, so the pool gets copies. */
static json_t *copy_containers(json_t *value)
{
    if (!json_is_array(value) && !json_is_object(value))
        return json_incref(value);
    json_t *copy = json_is_array(value) ? json_array() : json_object(), *member;
    const char *key;
    for (size_t i = 0; i < json_array_size(value); i++)
        json_array_append_new(copy, copy_containers(json_array_get(value, i)));
    json_object_foreach(value, key, member)
    {
        json_object_set_new_nocheck(copy, key, copy_containers(member));
    }
    return copy;
}

static void write_body(struct offload *offload)
{
    struct writing *writing = CONTAINER_OF(offload, struct writing, offload);
    /* Room for the reply's head, so that the loop need not copy the body to put it behind that. */
    static const char room[HEAD_ROOM_BYTES];
    buffer_append(&writing->text, room, sizeof room);
    json_append(&writing->text, writing->body);
    buffer_consume(&writing->text, sizeof room);
    json_decref(writing->body);
}

static void on_written(struct offload *offload)
{
    struct writing *writing = CONTAINER_OF(offload, struct writing, offload);
    struct buffer *text = &writing->text;
    if (writing->status) {
        reply_with_buffer(exchange_of(writing->request), writing->status, "application/json", text);
    } else {
        http_write(writing->request, text->data, text->size);
        http_end(writing->request);
    }
    buffer_free(text);
    free(writing);
}

static void finish_with(struct http_request *request, int status, json_t *body)
{
    /* To the handler, the request is finished now. */
    struct exchange *exchange = exchange_of(request);
    exchange->on_gone = exchange->on_body_end = exchange->on_drain = NULL;
    size_t size = json_rough_size(body, OFFLOAD_BYTES);
    struct writing *writing = memory_new(sizeof *writing);
    *writing = (struct writing){{write_body, on_written},
                                request,
                                status,
                                size >= OFFLOAD_BYTES ? copy_containers(body) : json_incref(body)};
    json_decref(body);
    offload_run(request->gateway->loop, &writing->offload, size);
}

void http_reply_json(struct http_request *request, int status, json_t *body)
{
    finish_with(request, status, body);
}

void http_end_json(struct http_request *request, json_t *body)
{
    finish_with(request, 0, body);
}
