/* Opens a socket only once it follows the kernel's log, and keeps its place in Redis for when it reconnects.
 */
#include "gateway/doors/jupyter/socket.h"

#include <stdlib.h>
#include <string.h>

#include "kernelgate/json.h"
#include "kernelgate/log.h"
#include "kernelgate/memory.h"
#include "kernelgate/records.h"
#include "kernelgate/text.h"

#define CURSOR_KIND "jupyter-cursor"

enum {
    CURSOR_FORMAT = 1,
    CURSOR_TTL_MS = 24 * 3600 * 1000,
    MAX_CURSORS = 10000,
    SAVE_DELAY_MS = 250, /* If the gateway is killed, its client sees at most this much a second time. */
    CLOSE_NORMAL = 1000,
    CLOSE_TOO_LARGE = 1009,
    CLOSE_TRY_AGAIN = 1013,
};

static struct record_id cursor_id(const struct jupyter_socket *socket)
{
    return (struct record_id){CURSOR_KIND, socket->caller.user, socket->client};
}

static void save_cursor(struct jupyter_socket *socket)
{
    if (!socket->resumable || !*socket->incarnation)
        return;
    json_t *cursor =
        json_pack("{si ss sI sI ss sO sO}", "format", CURSOR_FORMAT, "incarnation", socket->incarnation,
                  "seq", (json_int_t)socket->seq, "count", (json_int_t)socket->count, "session",
                  socket->session, "executions", socket->executions, "prompts", socket->prompts);
    const struct record_write write = {RECORD_ANY_VERSION, CURSOR_TTL_MS, MAX_CURSORS};
    records_put(socket->gateway->bus, cursor_id(socket), cursor, &write, NULL, NULL);
    json_decref(cursor);
    socket->saved = true;
}

static void load_cursor(struct jupyter_socket *socket, json_t *cursor)
{
    snprintf(socket->incarnation, sizeof(socket->incarnation), "%s", json_get_text(cursor, "incarnation"));
    snprintf(socket->session, sizeof(socket->session), "%s", json_get_text(cursor, "session"));
    socket->seq = json_get_integer(cursor, "seq", 0);
    socket->count = json_get_integer(cursor, "count", 0);
    json_array_extend(socket->prompts, json_object_get(cursor, "prompts"));
    const char *id;
    json_t *execution;
    json_object_foreach(json_object_get(cursor, "executions"), id, execution)
    {
        /* An execution that was still being sent may be lost. If it arrived, its `queued` brings it back. */
        json_object_del(execution, "awaited");
        if (json_get_flag(execution, "queued", false))
            json_object_set(socket->executions, id, execution);
    }
    socket->saved = true;
}

static void on_save_due(uv_timer_t *timer)
{
    save_cursor(CONTAINER_OF(timer, struct jupyter_socket, save_timer));
}

static void on_call_ended(void *context, json_t *reply, const struct failure *failure)
{
    struct jupyter_call *call = context;
    if (call->socket)
        LIST_REMOVE(call, entry);
    if (call->ended)
        call->ended(call->socket, call->message, reply, failure);
    json_decref(call->message);
    free(call);
}

/* Takes `message`. */
static struct jupyter_call *call_new(struct jupyter_socket *socket, json_t *message,
                                     jupyter_call_ended *ended)
{
    struct jupyter_call *call = memory_new(sizeof(*call));
    *call = (struct jupyter_call){.socket = socket, .message = message, .ended = ended};
    LIST_INSERT_HEAD(&socket->calls, call, entry);
    return call;
}

void socket_call(struct jupyter_socket *socket, json_t *request, json_t *message, jupyter_call_ended *ended)
{
    json_object_set_new(request, "session", json_string(socket->kernel));
    hub_request(socket->gateway->hub, &socket->caller, request, on_call_ended,
                call_new(socket, json_incref(message), ended));
    json_decref(request);
}

void socket_find_execution(struct jupyter_socket *socket, const char *id, jupyter_call_ended *ended)
{
    hub_find_execution(socket->gateway->hub, &socket->caller, socket->kernel, id, on_call_ended,
                       call_new(socket, json_string(id), ended));
}

void socket_list_prompts(struct jupyter_socket *socket, jupyter_call_ended *ended)
{
    hub_list_prompts(socket->gateway->hub, &socket->caller, on_call_ended,
                     call_new(socket, json_integer(socket->seq), ended));
}

/* What the client has sent still goes to the worker, but nothing more is done for it here. */
static void stop_serving(struct jupyter_socket *socket)
{
    hub_unfollow(socket->follower);
    socket->follower = NULL;
    socket->resumable = false;
    for (struct jupyter_call *call = LIST_FIRST(&socket->calls); call; call = LIST_NEXT(call, entry))
        call->ended = NULL;
    uv_timer_stop(&socket->retry_timer);
    uv_timer_stop(&socket->save_timer);
}

static void on_timers_closed(uv_handle_t *handle)
{
    struct jupyter_socket *socket = handle->data;
    if (handle == (uv_handle_t *)&socket->retry_timer)
        uv_close((uv_handle_t *)&socket->save_timer, on_timers_closed);
    else
        free(socket);
}

static void socket_free(struct jupyter_socket *socket)
{
    stop_serving(socket);
    for (struct jupyter_call *call = LIST_FIRST(&socket->calls); call; call = LIST_NEXT(call, entry))
        call->socket = NULL; /* It frees itself when it ends. */
    LIST_REMOVE(socket, entry);
    json_decref(socket->executions);
    json_decref(socket->prompts);
    json_decref(socket->waiting);
    json_decref(socket->latest);
    uv_close((uv_handle_t *)&socket->retry_timer, on_timers_closed);
}

static json_t *parse_default(const char *data, size_t size, bool binary, struct failure *failure)
{
    return framing_parse(data, size, binary, false, failure);
}

static json_t *parse_v1(const char *data, size_t size, bool binary, struct failure *failure)
{
    return framing_parse(data, size, binary, true, failure);
}

static void on_message(void *context, json_t *message, size_t size, const struct failure *failure)
{
    struct jupyter_socket *socket = context;
    if (message)
        requests_receive(socket, message, size);
    else if (failure->code == FAILURE_TOO_LARGE)
        websocket_close(socket->websocket, CLOSE_TOO_LARGE, failure->message);
    else /* The protocol has no way to refuse what has no header. */
        log_debug("A Jupyter client's message was dropped: %s", failure->message);
}

static void on_drain(void *context)
{
    struct jupyter_socket *socket = context;
    if (socket->follower)
        hub_follower_resume(socket->follower);
}

static void on_close(void *context)
{
    save_cursor(context);
    socket_free(context);
}

/* False if the client has gone; the socket is then freed. */
static bool accept_once(struct jupyter_socket *socket)
{
    static const struct websocket_handlers handlers = {parse_default, on_message, on_drain, on_close},
                                           v1_handlers = {parse_v1, on_message, on_drain, on_close};
    if (socket->upgrade)
        socket->websocket = websocket_accept(socket->upgrade, socket->v1 ? FRAMING_V1_PROTOCOL : NULL,
                                             socket->v1 ? &v1_handlers : &handlers, socket);
    socket->upgrade = NULL;
    if (socket->websocket)
        return true;
    socket_free(socket);
    return false;
}

static void on_event(void *context, const struct hub_event *event)
{
    struct jupyter_socket *socket = context;
    if (!accept_once(socket))
        return;
    socket->seq = event->seq;
    events_translate(socket, event);
    if (socket->resumable && !uv_is_active((uv_handle_t *)&socket->save_timer))
        uv_timer_start(&socket->save_timer, on_save_due, SAVE_DELAY_MS, 0);
}

static void on_caught_up(void *context, json_t *attached)
{
    struct jupyter_socket *socket = context;
    if (!accept_once(socket))
        return;
    snprintf(socket->incarnation, sizeof(socket->incarnation), "%s", json_get_text(attached, "incarnation"));
    socket->seq = json_get_integer(attached, "seq", 0);
    socket->lost = text_equal(json_get_text(attached, "state"), "lost");
    if (!socket->saved)
        save_cursor(socket);
}

static void follow(struct jupyter_socket *socket);

static void on_end(void *context, const struct failure *failure)
{
    struct jupyter_socket *socket = context;
    socket->follower = NULL;
    if (socket->upgrade && failure && failure->code == FAILURE_CONFLICT && *socket->incarnation) {
        /* The cursor is that of an earlier kernel with the same id. */
        *socket->incarnation = '\0';
        json_object_clear(socket->executions);
        json_array_clear(socket->prompts);
        follow(socket);
    } else if (socket->upgrade && failure) {
        http_fail(socket->upgrade, failure);
        socket_free(socket);
    } else if (accept_once(socket)) {
        bool gone = !failure || failure->code == FAILURE_NOT_FOUND;
        if (gone) {
            records_delete(socket->gateway->bus, cursor_id(socket), NULL, NULL);
            stop_serving(socket);
            send_json(socket, "iopub", "shutdown_reply", NULL,
                      json_pack("{ss sb}", "status", "ok", "restart", 0));
            send_status(socket, NULL, "dead");
        }
        websocket_close(socket->websocket, gone ? CLOSE_NORMAL : CLOSE_TRY_AGAIN,
                        gone ? "The kernel was shut down." : "Connect again.");
    }
}

static void follow(struct jupyter_socket *socket)
{
    static const struct hub_follow_handlers handlers = {on_event, on_caught_up, on_end, events_prepare};
    bool resumes = *socket->incarnation;
    socket->follower = hub_follow(socket->gateway->hub, &socket->caller, socket->kernel,
                                  resumes ? socket->seq : HUB_FROM_NOW, resumes ? socket->incarnation : NULL,
                                  &handlers, socket);
}

static void on_cursor(void *context, json_t *record, const struct failure *failure)
{
    struct jupyter_socket *socket = context;
    if (failure && failure->code != FAILURE_NOT_FOUND) {
        http_fail(socket->upgrade, failure);
        socket_free(socket);
        return;
    }
    json_t *cursor = json_object_get(record, "value");
    if (json_get_integer(cursor, "format", 0) == CURSOR_FORMAT)
        load_cursor(socket, cursor);
    follow(socket);
}

static void replace_earlier(struct jupyter_socket *socket)
{
    struct jupyter_socket *other;
    LIST_FOREACH(other, &socket->door->sockets, entry)
    {
        if (other->websocket && other->resumable && text_equal(other->client, socket->client) &&
            text_equal(other->caller.user, socket->caller.user)) {
            save_cursor(other);
            stop_serving(other);
            websocket_close(other->websocket, CLOSE_NORMAL, "A newer socket has the same session_id.");
        }
    }
}

/* All who watch a session see `client`. The token goes into it, so that they cannot pose as that client. */
static void name_client(struct jupyter_socket *socket, const char *session_id)
{
    socket->resumable = session_id && *session_id;
    char *name = text_format("%s/%s/%s", socket->kernel, socket->caller.token_id,
                             socket->resumable ? session_id : socket->id_prefix);
    crypto_sha256_hex(name, strlen(name), socket->client);
    free(name);
}

void jupyter_open_channels(struct http_request *request)
{
    const char *kernel = http_param(request, "kernel");
    if (!schema_is_id(kernel)) {
        http_refuse(request, FAILURE_NOT_FOUND, "Kernel does not exist: %s", kernel);
        return;
    }
    struct jupyter_socket *socket = memory_new(sizeof(*socket));
    *socket = (struct jupyter_socket){
        .door = request->shared_state,
        .gateway = request->gateway,
        .caller = *request->caller,
        .v1 = websocket_offers(request, FRAMING_V1_PROTOCOL),
        .upgrade = request,
        .executions = json_object(),
        .prompts = json_array(),
        .waiting = json_array(),
    };
    snprintf(socket->kernel, sizeof(socket->kernel), "%s", kernel);
    crypto_random_hex(socket->id_prefix, sizeof(socket->id_prefix));
    crypto_random_uuid(socket->session);
    name_client(socket, http_query(request, "session_id"));
    uv_timer_init(request->gateway->loop, &socket->retry_timer);
    uv_timer_init(request->gateway->loop, &socket->save_timer);
    socket->retry_timer.data = socket->save_timer.data = socket;
    replace_earlier(socket);
    LIST_INSERT_HEAD(&socket->door->sockets, socket, entry);
    if (socket->resumable)
        records_get(request->gateway->bus, cursor_id(socket), on_cursor, socket);
    else
        follow(socket);
}

int jupyter_count_connections(const struct jupyter *door, const char *user, const char *kernel)
{
    int count = 0;
    const struct jupyter_socket *socket;
    LIST_FOREACH(socket, &door->sockets, entry)
    {
        count +=
            socket->follower && text_equal(socket->kernel, kernel) && text_equal(socket->caller.user, user);
    }
    return count;
}
