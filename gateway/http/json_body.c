/* JSON bodies, in and out. A large one is read or written in libuv's pool, so that no other client waits. */
#include <stdlib.h>
#include <string.h>

#include "gateway/http/internal.h"
#include "kernelgate/long_numbers.h"
#include "kernelgate/memory.h"

enum {
    LARGE_REQUEST_BYTES = 128 * 1024,
    LARGE_REPLY_BYTES = 1024 * 1024,
    /* Writing any value takes about as long as so much text. */
    VALUE_WEIGHT_BYTES = 100
};

struct reading {
    uv_work_t work;
    struct exchange *exchange;
    struct failure failure;
};

struct writing {
    uv_work_t work;
    struct http_request *request;
    int status;
    json_t *body;
    struct buffer text;
};

/* Touches only the request's `body` and `json`, which nobody else holds yet. */
static int parse(struct http_request *request, struct failure *failure)
{
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    struct buffer *body = &request->body;
    /* curl -d @file sends a file as an editor saved it. */
    if (body->size >= 3 && memcmp(body->data, byte_order_mark, 3) == 0)
        buffer_consume(body, 3);
    request->json = body->size == 0 ? json_object() : json_parse(body->data, body->size, failure);
    if (request->json == NULL && request->route->fields != NULL &&
        schema_find(request->route->fields, "value_json") != NULL &&
        (request->json = long_numbers_parse_answer(body->data, body->size, NULL)) != NULL)
        failure->code = FAILURE_NONE;
    if (request->json == NULL)
        return failure->code;
    if (!json_is_object(request->json))
        return failure_set(failure, FAILURE_BAD_REQUEST, "The body must be a JSON object.");
    return request->route->fields != NULL ? schema_check(request->route->fields, request->json, failure) : 0;
}

static void handle_or_refuse(struct http_request *request, struct failure *failure)
{
    if (request->json == NULL && http_header(request, "content-encoding") != NULL)
        failure_hint(failure, "Send the JSON uncompressed, with no Content-Encoding.");
    if (failure->code != FAILURE_NONE)
        http_fail(request, failure);
    else
        request->route->handle(request);
}

static void read_in_pool(uv_work_t *work)
{
    struct reading *reading = CONTAINER_OF(work, struct reading, work);
    parse(&reading->exchange->request, &reading->failure);
}

static void on_read(uv_work_t *work, int status)
{
    struct reading *reading = CONTAINER_OF(work, struct reading, work);
    if (reading->exchange->connection == NULL)
        exchange_finish(reading->exchange);
    else
        handle_or_refuse(&reading->exchange->request, &reading->failure);
    free(reading);
}

void json_body_handle(struct exchange *exchange)
{
    struct http_request *request = &exchange->request;
    if (request->body.size < LARGE_REQUEST_BYTES) {
        struct failure failure = {0};
        parse(request, &failure);
        handle_or_refuse(request, &failure);
        return;
    }
    struct reading *reading = memory_new(sizeof *reading);
    reading->exchange = exchange;
    uv_queue_work(request->gateway->loop, &reading->work, read_in_pool, on_read);
}

static size_t weigh(json_t *value)
{
    size_t weight = VALUE_WEIGHT_BYTES + json_string_length(value);
    for (size_t i = 0; i < json_array_size(value) && weight < LARGE_REPLY_BYTES; i++)
        weight += weigh(json_array_get(value, i));
    for (void *member = json_object_iter(value); member != NULL && weight < LARGE_REPLY_BYTES;
         member = json_object_iter_next(value, member))
        weight += weigh(json_object_iter_value(member));
    return weight;
}

/* Others may still hold, and change, a reply's objects and arrays. */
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

static void write_in_pool(uv_work_t *work)
{
    struct writing *writing = CONTAINER_OF(work, struct writing, work);
    json_append(&writing->text, writing->body);
}

static void send_text(struct writing *writing)
{
    json_decref(writing->body);
    http_reply(writing->request, writing->status, "application/json", writing->text.data, writing->text.size);
    buffer_free(&writing->text);
}

static void on_written(uv_work_t *work, int status)
{
    struct writing *writing = CONTAINER_OF(work, struct writing, work);
    send_text(writing);
    free(writing);
}

void http_reply_json(struct http_request *request, int status, json_t *body)
{
    if (weigh(body) < LARGE_REPLY_BYTES) {
        struct writing writing = {.request = request, .status = status, .body = body};
        json_append(&writing.text, body);
        send_text(&writing);
        return;
    }
    /* To the door, the request is finished now. */
    struct exchange *exchange = exchange_of(request);
    exchange->on_gone = exchange->on_body_end = NULL;
    struct writing *writing = memory_new(sizeof *writing);
    *writing = (struct writing){.request = request, .status = status, .body = copy_containers(body)};
    json_decref(body);
    uv_queue_work(request->gateway->loop, &writing->work, write_in_pool, on_written);
}
