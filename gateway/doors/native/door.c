/* The native socket, /v1/ws. Each message is a request, and gets exactly one `ok` or `refused`. */
#include "gateway/doors/door.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gateway/auth/auth.h"
#include "gateway/doors/native/client.h"
#include "gateway/hub/hub.h"
#include "kernelgate/json.h"
#include "kernelgate/long_numbers.h"
#include "kernelgate/memory.h"
#include "kernelgate/metrics.h"
#include "kernelgate/text.h"

/* With more than this in hand, a socket's further requests wait unread. */
enum {
    MAX_PENDING_REQUESTS = 2048,
    MAX_PENDING_BYTES = 32 * 1000 * 1000
};

static struct metric sockets = {.name = "kernelgate_sockets", .help = "Open native WebSockets."};
static struct metric replies = {.name = "kernelgate_socket_replies_total",
                                .help = "Replies on native WebSockets: ok, or the error's code.",
                                .label = "outcome"};

struct pending_request {
    struct native_client *client;
    LIST_ENTRY(pending_request) link;
    char id[ID_SIZE];
    size_t size;
    bool attaches;
    struct hub_call *call;
};

void native_reply_ok(struct native_client *client, const char *id, json_t *fields)
{
    json_t *reply = json_pack("{ss ss}", "type", "ok", "id", id);
    json_object_update_missing(reply, fields);
    metric_add(&replies, "ok", 1);
    websocket_send_json(client->socket, reply);
}

void native_refuse(struct native_client *client, const char *id, const struct failure *failure)
{
    metric_add(&replies, failure_code_name(failure->code), 1);
    websocket_send_json(client->socket, json_pack("{ss ss? so}", "type", "refused", "id", id, "error",
                                                  failure_to_json(failure)));
}

static bool is_full(const struct native_client *client)
{
    return client->pending_count >= MAX_PENDING_REQUESTS || client->pending_bytes >= MAX_PENDING_BYTES;
}

static void on_reply(void *context, json_t *result, const struct failure *failure)
{
    struct pending_request *pending = context;
    struct native_client *client = pending->client;
    if (failure)
        native_refuse(client, pending->id, failure);
    else if (pending->attaches)
        native_attach_created(client, pending->id, result);
    else
        native_reply_ok(client, pending->id, result);

    LIST_REMOVE(pending, link);
    client->pending_count--;
    client->pending_bytes -= pending->size;
    free(pending);
    if (!is_full(client))
        websocket_resume(client->socket);
}

static void forward(struct native_client *client, const char *id, const struct request_type *type,
                    json_t *request, size_t size)
{
    struct pending_request *pending = memory_new(sizeof *pending);
    *pending = (struct pending_request){.client = client, .size = size, .attaches = type->creates};
    snprintf(pending->id, sizeof pending->id, "%s", id);
    LIST_INSERT_HEAD(&client->pending, pending, link);
    client->pending_count++;
    client->pending_bytes += size;
    if (is_full(client))
        websocket_pause(client->socket);
    pending->call =
        hub_request(client->gateway->hub, websocket_caller(client->socket), request, on_reply, pending);
}

/* For the rows that are `socket_only`. */
static const struct {
    const char *name;
    void (*handle)(struct native_client *client, const char *id, const json_t *request);
} socket_handlers[] = {{"attach", native_attach}, {"detach", native_detach}};

static int handle_request(struct native_client *client, const char *id, json_t *request, size_t size,
                          struct failure *failure)
{
    const struct caller *caller = websocket_caller(client->socket);
    const char *name = json_get_text(request, "type");
    const struct request_type *type = name ? request_type_find(name) : NULL;
    if (type && type->internal)
        return failure_set(failure, FAILURE_BAD_REQUEST, "There is no request of the type `%s`.", name);
    if (type && !type->socket_only) {
        forward(client, id, type, request, size);
        return 0;
    }
    type = request_check(request, failure);
    if (!type || access_check(caller, type, request, failure) != 0)
        return failure->code;
    for (size_t i = 0; i < COUNT_OF(socket_handlers); i++) {
        if (request_type_find(socket_handlers[i].name) == type)
            socket_handlers[i].handle(client, id, request);
    }
    return 0;
}

static json_t *parse_long_answer(const char *data, size_t size)
{
    json_t *request = long_numbers_parse_answer(data, size, NULL);
    const struct request_type *type = request_type_find(json_get_text(request, "type"));
    if (type && schema_find(type->fields, "value_json"))
        return request;
    json_decref(request);
    return NULL;
}

static json_t *parse_request(const char *data, size_t size, bool binary, struct failure *failure)
{
    if (binary) {
        failure_set(failure, FAILURE_BAD_REQUEST, "Send JSON in a text message, not a binary one.");
        return NULL;
    }
    json_t *request = json_parse(data, size, failure);
    if (!request)
        request = parse_long_answer(data, size);
    const char *id = json_get_text(request, "id");
    if (!request ||
        (id && schema_is_id(id) && strlen(id) == json_string_length(json_object_get(request, "id"))))
        return request;
    failure_set(
        failure, FAILURE_BAD_REQUEST,
        "A request is a JSON object with a `type`, and an `id` of 1 to 64 letters, digits, `_` or `-`.");
    json_decref(request);
    return NULL;
}

static void on_message(void *arg, json_t *request, size_t size, const struct failure *malformed)
{
    struct native_client *client = arg;
    if (malformed) {
        native_refuse(client, NULL, malformed);
        return;
    }
    struct failure failure;
    char id[ID_SIZE];
    snprintf(id, sizeof id, "%s", json_get_text(request, "id"));
    if (auth_spend(client->gateway, websocket_caller(client->socket), &failure) != 0 ||
        handle_request(client, id, request, size, &failure) != 0)
        native_refuse(client, id, &failure);
}

static void on_drain(void *client)
{
    native_resume_attachments(client);
}

static void on_close(void *arg)
{
    struct native_client *client = arg;
    for (struct pending_request *pending = LIST_FIRST(&client->pending), *next; pending; pending = next) {
        next = LIST_NEXT(pending, link);
        hub_cancel(pending->call);
        free(pending);
    }
    native_free_attachments(client);
    metric_add(&sockets, NULL, -1);
    free(client);
}

static void handle_upgrade(struct http_request *request)
{
    static const struct websocket_handlers handlers = {parse_request, on_message, on_drain, on_close};
    struct native_client *client = memory_new(sizeof *client);
    client->gateway = request->gateway;
    client->socket = websocket_accept(request, NULL, &handlers, client);
    if (!client->socket)
        free(client);
    else
        metric_add(&sockets, NULL, 1);
}

const struct door native_door = {
    .name = "native",
    .routes = (const struct route[]){{"GET", "/v1/ws", handle_upgrade}, {0}},
};
