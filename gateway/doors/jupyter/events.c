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
    json_t *event;     /* What its type's `prepare` has built. */
    json_t *execution; /* NULL if it began before this client connected, or between cells. */
    const char *parent;
    struct buffer *content; /* What `prepare` has written: an object that is still open. */
};

/* Starts a content object with the first `copied` of those members, as they are stored. */
static void copy_members(const struct hub_event *event, struct buffer *content, const char *const *names,
                         size_t copied, struct json_span *values)
{
    buffer_append_text(content, "{");
    json_span_find_members((struct json_span){event->json, event->size}, names, values);
    for (size_t i = 0; i < copied; i++)
        json_span_append_member(content, names[i], values[i]);
}

static void publish(struct jupyter_socket *socket, const struct incoming *in, const char *type)
{
    buffer_append_text(in->content, "}");
    send_message(socket, type, in->parent,
                 (struct framing_message){.content = {in->content->data, in->content->size}});
}

static void prepare_stream(const struct hub_event *event, struct hub_prepared *prepared)
{
    copy_members(event, &prepared->text, CHOICES("name", "text"), 2, (struct json_span[2]){0});
}

static void on_stream(struct jupyter_socket *socket, const struct incoming *in)
{
    publish(socket, in, "stream");
}

/* The value says whether it is an update. */
static void prepare_display(const struct hub_event *event, struct hub_prepared *prepared)
{
    struct json_span values[4];
    copy_members(event, &prepared->text, CHOICES("data", "metadata", "display_id", "update"), 2, values);
    buffer_append_text(&prepared->text, ",\"transient\":{");
    json_span_append_member(&prepared->text, "display_id", values[2]);
    buffer_append_text(&prepared->text, "}");
    prepared->value = json_span_parse(values[3]);
}

static void on_display(struct jupyter_socket *socket, const struct incoming *in)
{
    publish(socket, in, json_is_true(in->event) ? "update_display_data" : "display_data");
}

static void prepare_result(const struct hub_event *event, struct hub_prepared *prepared)
{
    copy_members(event, &prepared->text, CHOICES("data", "metadata"), 2, (struct json_span[2]){0});
}

static void on_result(struct jupyter_socket *socket, const struct incoming *in)
{
    buffer_printf(in->content, ",\"execution_count\":%lld", (long long)socket->count);
    publish(socket, in, "execute_result");
}

static void prepare_clear(const struct hub_event *event, struct hub_prepared *prepared)
{
    copy_members(event, &prepared->text, CHOICES("wait"), 1, (struct json_span[1]){0});
}

static void on_clear(struct jupyter_socket *socket, const struct incoming *in)
{
    publish(socket, in, "clear_output");
}

static void prepare_error(const struct hub_event *event, struct hub_prepared *prepared)
{
    struct json_span values[3];
    copy_members(event, &prepared->text, CHOICES("ename", "evalue", "traceback"), 3, values);
    prepared->value = json_pack("{so so so}", "ename", json_span_parse(values[0]), "evalue",
                                json_span_parse(values[1]), "traceback", json_span_parse(values[2]));
}

static void on_error(struct jupyter_socket *socket, const struct incoming *in)
{
    if (in->execution)
        json_object_set(in->execution, "error", in->event);
    publish(socket, in, "error");
}

static json_t *string_of(struct json_span bytes)
{
    return json_stringn_nocheck(bytes.size > 0 ? bytes.data : "", bytes.size);
}

static struct json_span span_of(const json_t *string)
{
    return (struct json_span){json_string_value(string), json_string_length(string)};
}

/* The value has the `action`, the text of `content` and of `metadata`, and the bytes of the `buffers`. */
static void prepare_comm(const struct hub_event *event, struct hub_prepared *prepared)
{
    struct json_span values[4];
    json_span_find_members((struct json_span){event->json, event->size},
                           CHOICES("action", "content", "metadata", "buffers"), values);
    json_t *buffers = json_span_parse(values[3]);
    for (size_t i = 0; i < json_array_size(buffers); i++) {
        struct json_span encoded = span_of(json_array_get(buffers, i));
        struct buffer bytes = {0};
        base64_append_decoded(&bytes, encoded.data, encoded.size);
        json_array_set_new(buffers, i, string_of((struct json_span){bytes.data, bytes.size}));
        buffer_free(&bytes);
    }
    prepared->value = json_pack("{so? so so so?}", "action", json_span_parse(values[0]), "content",
                                string_of(values[1]), "metadata", string_of(values[2]), "buffers", buffers);
}

static void on_comm(struct jupyter_socket *socket, const struct incoming *in)
{
    const char *type = json_get_text(in->event, "action");
    const json_t *decoded = json_object_get(in->event, "buffers");
    size_t count = json_array_size(decoded);
    struct buffer *buffers = memory_new((count + 1) * sizeof(*buffers)); /* Their bytes are borrowed. */
    for (size_t i = 0; i < count; i++) {
        struct json_span bytes = span_of(json_array_get(decoded, i));
        buffers[i] = (struct buffer){.data = (char *)bytes.data, .size = bytes.size};
    }
    bool known =
        text_equal(type, "comm_open") || text_equal(type, "comm_msg") || text_equal(type, "comm_close");
    if (known && (!count || socket->v1 || !settings_flag(socket->gateway->settings, "jupyter.drop_buffers")))
        send_message(socket, type, in->parent,
                     (struct framing_message){.content = span_of(json_object_get(in->event, "content")),
                                              .metadata = span_of(json_object_get(in->event, "metadata")),
                                              .buffers = buffers,
                                              .buffer_count = count});
    free(buffers);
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
        /* Change `session` later: clients then drop unread messages, maybe the dead cell's reply.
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
    hub_prepare *prepare;
} handlers[EVENT_TYPE_COUNT] = {
    [EVENT_STREAM] = {on_stream, prepare_stream},
    [EVENT_DISPLAY] = {on_display, prepare_display},
    [EVENT_RESULT] = {on_result, prepare_result},
    [EVENT_CLEAR] = {on_clear, prepare_clear},
    [EVENT_COMM] = {on_comm, prepare_comm},
    [EVENT_QUEUED] = {on_queued, hub_parse_event},
    [EVENT_STARTED] = {on_started, hub_parse_event},
    [EVENT_DONE] = {on_done, hub_parse_event},
    [EVENT_ERROR] = {on_error, prepare_error},
    [EVENT_ASK_USER] = {on_prompt, hub_parse_event},
    [EVENT_ANSWERED] = {on_answered, hub_parse_event},
    [EVENT_TRUNCATED] = {on_truncated, hub_parse_event},
    [EVENT_STATUS] = {on_status, hub_parse_event},
    [EVENT_GAP] = {on_gap},
};

void events_prepare(const struct hub_event *event, struct hub_prepared *prepared)
{
    if (handlers[event->type].prepare)
        handlers[event->type].prepare(event, prepared);
}

void events_translate(struct jupyter_socket *socket, const struct hub_event *event)
{
    if (!handlers[event->type].handle)
        return;
    struct hub_prepared *prepared = hub_prepared(event);
    struct incoming in = {
        .stored = event,
        .event = prepared->value,
        .content = &prepared->text,
        .execution = event->execution ? json_object_get(socket->executions, event->execution) : NULL,
    };
    /* As in ipykernel, what a thread prints between cells goes under the latest one. */
    in.parent = json_get_text(event->execution ? in.execution : socket->latest, "parent");
    handlers[event->type].handle(socket, &in);
}
