/* The session's events as Jupyter's messages. Cells that came through other doors show too, with no parent.
 */
#include <stdlib.h>

#include "gateway/doors/jupyter/socket.h"
#include "kernelgate/clock.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

struct incoming {
    const struct hub_event *stored;
    json_t *event;     /* Parsed only for the types that are always small. */
    json_t *execution; /* NULL if it began before this client connected, or between cells. */
    const char *parent;
};

/* Starts a content object with those of the event's members, as they are stored. */
static struct buffer copy_members(const struct incoming *in, const char *const *names, size_t copied,
                                  struct json_span *values)
{
    struct buffer content = {0};
    buffer_append_text(&content, "{");
    json_span_find_members((struct json_span){in->stored->json, in->stored->size}, names, values);
    for (size_t i = 0; i < copied; i++)
        json_span_append_member(&content, names[i], values[i]);
    return content;
}

static void publish(struct jupyter_socket *socket, const struct incoming *in, const char *type,
                    struct buffer *content)
{
    buffer_append_text(content, "}");
    send_message(socket, type, in->parent,
                 (struct framing_message){.content = {content->data, content->size}});
    buffer_free(content);
}

static void on_stream(struct jupyter_socket *socket, const struct incoming *in)
{
    struct json_span values[2];
    struct buffer content = copy_members(in, CHOICES("name", "text"), 2, values);
    publish(socket, in, "stream", &content);
}

static void on_display(struct jupyter_socket *socket, const struct incoming *in)
{
    struct json_span values[4];
    struct buffer content = copy_members(in, CHOICES("data", "metadata", "display_id", "update"), 2, values);
    buffer_append_text(&content, ",\"transient\":{");
    json_span_append_member(&content, "display_id", values[2]);
    buffer_append_text(&content, "}");
    publish(socket, in, values[3].data && *values[3].data == 't' ? "update_display_data" : "display_data",
            &content);
}

static void on_result(struct jupyter_socket *socket, const struct incoming *in)
{
    struct json_span values[2];
    struct buffer content = copy_members(in, CHOICES("data", "metadata"), 2, values);
    buffer_printf(&content, ",\"execution_count\":%lld", (long long)socket->count);
    publish(socket, in, "execute_result", &content);
}

static void on_clear(struct jupyter_socket *socket, const struct incoming *in)
{
    struct json_span values[1];
    struct buffer content = copy_members(in, CHOICES("wait"), 1, values);
    publish(socket, in, "clear_output", &content);
}

static void on_error(struct jupyter_socket *socket, const struct incoming *in)
{
    json_t *content =
        json_pack("{sO sO sO}", "ename", json_object_get(in->event, "ename"), "evalue",
                  json_object_get(in->event, "evalue"), "traceback", json_object_get(in->event, "traceback"));
    if (in->execution)
        json_object_set(in->execution, "error", content);
    send_json(socket, "iopub", "error", in->parent, content);
}

static void on_comm(struct jupyter_socket *socket, const struct incoming *in)
{
    struct json_span values[4];
    json_span_find_members((struct json_span){in->stored->json, in->stored->size},
                           CHOICES("action", "content", "metadata", "buffers"), values);
    json_t *action = json_span_parse(values[0]), *encoded = json_span_parse(values[3]), *text;
    const char *type = json_string_value(action);
    size_t count = json_array_size(encoded), index;
    struct buffer *buffers = memory_new((count + 1) * sizeof(*buffers));
    json_array_foreach(encoded, index, text)
    {
        base64_append_decoded(&buffers[index], json_string_value(text), json_string_length(text));
    }
    bool known =
        text_equal(type, "comm_open") || text_equal(type, "comm_msg") || text_equal(type, "comm_close");
    if (known && (!count || socket->v1 || !settings_flag(socket->gateway->settings, "jupyter.drop_buffers")))
        send_message(
            socket, type, in->parent,
            (struct framing_message){
                .content = values[1], .metadata = values[2], .buffers = buffers, .buffer_count = count});
    for (size_t i = 0; i < count; i++)
        buffer_free(&buffers[i]);
    free(buffers);
    json_decref(action);
    json_decref(encoded);
}

static void on_queued(struct jupyter_socket *socket, const struct incoming *in)
{
    json_t *execution = in->execution, *client = json_object_get(in->event, "client");
    if (!execution) {
        struct buffer parent = {0};
        json_t *header = json_object_get(client, "header");
        if (json_is_object(header))
            json_append(&parent, header);
        execution =
            json_pack("{ss* sb sb sb}", "parent", parent.data, "mine",
                      text_equal(json_get_text(client, "socket"), socket->client), "comm",
                      json_get_flag(client, "comm", false), "stops", json_get_flag(client, "stops", false));
        buffer_free(&parent);
        json_object_set_new(socket->executions, in->stored->execution, execution);
    }
    json_object_set_new(execution, "queued", json_true());
    if (!json_get_flag(in->event, "silent", false))
        json_object_set(execution, "code", json_object_get(in->event, "code"));
}

static void on_started(struct jupyter_socket *socket, const struct incoming *in)
{
    socket->count = json_get_integer(in->event, "count", 0);
    send_status(socket, in->parent, "busy");
    if (!in->execution)
        return;
    json_t *code = json_object_get(in->execution, "code");
    if (code)
        send_json(socket, "iopub", "execute_input", in->parent,
                  json_pack("{sO sI}", "code", code, "execution_count", (json_int_t)socket->count));
    json_object_del(in->execution, "code");
    json_decref(socket->latest);
    socket->latest = json_incref(in->execution);
    json_object_set(in->execution, "started", json_object_get(in->event, "time"));
}

/* `status` is the reply's. Takes `error`, which is for what went wrong outside Python, or is NULL. */
static void finish(struct jupyter_socket *socket, const char *id, const char *status, json_t *error,
                   json_t *expressions)
{
    json_t *execution = json_object_get(socket->executions, id);
    const char *parent = json_get_text(execution, "parent");
    if (execution && !json_object_get(execution, "started"))
        send_status(socket, parent, "busy");
    if (error)
        send_json(socket, "iopub", "error", parent, json_incref(error));
    if (json_get_flag(execution, "mine", false) && !json_get_flag(execution, "comm", false)) {
        json_t *content = json_pack("{ss}", "status", status);
        if (!text_equal(status, "aborted"))
            json_object_update_new(content,
                                   json_pack("{sI s[] so}", "execution_count", (json_int_t)socket->count,
                                             "payload", "user_expressions",
                                             expressions ? json_incref(expressions) : json_object()));
        if (text_equal(status, "error"))
            json_object_update(content, error ? error : json_object_get(execution, "error"));
        send_execute_reply(socket, parent, json_get_integer(execution, "started", clock_unix_ms()), content);
    }
    send_status(socket, parent, "idle");
    json_decref(error);

    if (text_equal(status, "error") && json_get_flag(execution, "stops", false))
        requests_abort_waiting(socket);
    if (json_object_get(execution, "awaited")) {
        socket->outstanding--;
        socket->outstanding_bytes -= json_get_integer(execution, "awaited", 0);
    }
    json_object_del(socket->executions, id);
    requests_advance(socket);
}

void events_fail_execution(struct jupyter_socket *socket, const char *id, const char *name, const char *words)
{
    finish(socket, id, "error", send_error_content(name, words), NULL);
}

static void on_done(struct jupyter_socket *socket, const struct incoming *in)
{
    const char *status = json_get_text(in->event, "status"), *id = in->stored->execution;
    if (text_equal(status, "ok") || text_equal(status, "cancelled")) {
        finish(socket, id, text_equal(status, "ok") ? "ok" : "aborted", NULL,
               json_object_get(in->event, "user_expressions"));
        return;
    }
    json_t *failure = json_object_get(in->event, "error"), *shown = json_object_get(in->execution, "error");
    const char *cause = json_get_text(failure, "message"), *hint = json_get_text(failure, "hint");
    if (shown || !in->execution) {
        if (cause && !text_equal(cause, json_get_text(shown, "evalue")))
            send_note(socket, in->parent, cause);
        if (hint) /* After a crash, it says what became of the variables. */
            send_note(socket, in->parent, hint);
        finish(socket, id, "error", NULL, NULL);
    } else {
        events_fail_execution(socket, id, text_equal(status, "lost") ? "KernelCrashed" : "ExecutionError",
                              cause ? cause : status);
    }
}

static void on_prompt(struct jupyter_socket *socket, const struct incoming *in)
{
    if (json_get_flag(in->execution, "mine", false))
        input_open(socket, in->execution, in->event);
}

static void on_answered(struct jupyter_socket *socket, const struct incoming *in)
{
    input_close(socket, json_get_text(in->event, "prompt"));
}

static void on_truncated(struct jupyter_socket *socket, const struct incoming *in)
{
    char *words = text_format("\n[%lld bytes were left out: this cell passed its output limit.]",
                              (long long)json_get_integer(in->event, "bytes", 0));
    send_note(socket, in->parent, words);
    free(words);
}

static void on_status(struct jupyter_socket *socket, const struct incoming *in)
{
    bool was_lost = socket->lost, restarted = json_get_flag(in->event, "restarted", false);
    socket->lost = text_equal(json_get_text(in->event, "state"), "lost");
    if (restarted) {
        send_json(socket, "iopub", "shutdown_reply", NULL,
                  json_pack("{ss sb}", "status", "ok", "restart", 1));
        crypto_random_uuid(socket->session);
    } else if (socket->lost || (json_get_flag(in->event, "fresh", false) && !was_lost)) {
        send_status(socket, NULL, "restarting");
        /* A client drops its unread messages when the session changes, and the dead cell's reply may be one.
         */
        socket->session_is_stale = true;
    }
    if (restarted || json_get_flag(in->event, "fresh", false)) {
        socket->count = 0;
        send_status(socket, NULL, "starting");
    }
}

/* An execution whose `done` fell into the gap would leave its client waiting for ever. */
static void on_found(struct jupyter_socket *socket, json_t *id, json_t *found, const struct failure *failure)
{
    json_t *execution = json_object_get(socket->executions, json_string_value(id));
    json_t *done = json_object_get(found, "end");
    if (execution && done && json_get_integer(done, "seq", 0) <= socket->seq)
        on_done(socket, &(struct incoming){&(struct hub_event){.execution = json_string_value(id)}, done,
                                           execution, json_get_text(execution, "parent")});
}

static void on_gap(struct jupyter_socket *socket, const struct incoming *in)
{
    const char *id;
    json_t *execution;
    json_object_foreach(socket->executions, id, execution)
    {
        if (json_object_get(execution, "started"))
            send_note(socket, json_get_text(execution, "parent"), "\n[Some output is no longer kept.]");
        socket_find_execution(socket, id, on_found);
    }
    input_recover(socket);
}

static const struct {
    void (*handle)(struct jupyter_socket *socket, const struct incoming *in);
    bool parsed;
} handlers[EVENT_TYPE_COUNT] = {
    [EVENT_STREAM] = {on_stream},
    [EVENT_DISPLAY] = {on_display},
    [EVENT_RESULT] = {on_result},
    [EVENT_CLEAR] = {on_clear},
    [EVENT_COMM] = {on_comm},
    [EVENT_QUEUED] = {on_queued, true},
    [EVENT_STARTED] = {on_started, true},
    [EVENT_DONE] = {on_done, true},
    [EVENT_ERROR] = {on_error, true},
    [EVENT_ASK_USER] = {on_prompt, true},
    [EVENT_ANSWERED] = {on_answered, true},
    [EVENT_TRUNCATED] = {on_truncated, true},
    [EVENT_STATUS] = {on_status, true},
    [EVENT_GAP] = {on_gap},
};

void events_translate(struct jupyter_socket *socket, const struct hub_event *event)
{
    if (!handlers[event->type].handle)
        return;
    struct incoming in = {
        .stored = event,
        .event = handlers[event->type].parsed ? json_span_parse((struct json_span){event->json, event->size})
                                              : NULL,
        .execution = event->execution ? json_object_get(socket->executions, event->execution) : NULL,
    };
    /* As in ipykernel, what a thread prints between cells goes under the latest one. */
    in.parent = json_get_text(event->execution ? in.execution : socket->latest, "parent");
    handlers[event->type].handle(socket, &in);
    json_decref(in.event);
}
