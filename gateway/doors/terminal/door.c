/*
 * Terminals: GET /v1/sessions/S/terminal joins a WebSocket to the stream of a shell. The shell belongs to the
 * worker, so it outlives the socket, and the socket outlives a stream that breaks.
 */
#include "gateway/doors/door.h"

#include <stdlib.h>
#include <string.h>

#include "gateway/hub/hub.h"
#include "gateway/websocket/websocket.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/metrics.h"
#include "kernelgate/stream.h"
#include "kernelgate/terminal.h"
#include "kernelgate/text.h"

enum {
    MAX_MESSAGE_BYTES = 1000000,
    MAX_WAITING_BYTES = 65536, /* With more for the shell, the socket is left unread. */
    REOPEN_MS = 250,
    CLOSE_EXITED = 1000,
    CLOSE_REFUSED = 4000, /* Plus the error's HTTP status. */
    CLOSE_KILLED = 4410,
};

static struct metric terminals = {.name = "kernelgate_terminals", .help = "Open WebSockets to terminals."};

struct terminal {
    struct gateway *gateway;
    struct websocket *socket;
    struct stream *stream; /* NULL between two streams, and after the last. */
    json_t *attach;        /* The request that opens one. */
    bool wants_events;
    bool is_open;   /* The worker has accepted `stream`. */
    int64_t offset; /* Of the next byte of output; -1 until it is known. */
    struct buffer keys, sizes;
    uint64_t reopen_until_ms;
    uv_timer_t timer;
};

static void send_refusal(struct terminal *terminal, const struct failure *failure)
{
    websocket_send_json(terminal->socket,
                        json_pack("{ss so}", "type", "refused", "error", failure_to_json(failure)));
}

/* A size goes ahead of the keys that wait, so it is never later than those that were typed after it. */
static void flush_input(void *context)
{
    struct terminal *terminal = context;
    if (terminal->is_open)
        stream_offer(terminal->stream, (int64_t)(terminal->sizes.size + terminal->keys.size));
    for (size_t room; terminal->is_open && (room = stream_room(terminal->stream)) > 0;) {
        struct buffer *next = terminal->sizes.size > 0 ? &terminal->sizes : &terminal->keys;
        size_t size = room < next->size ? room : next->size;
        stream_write(terminal->stream, next == &terminal->keys ? TERMINAL_TAG_KEYS : TERMINAL_TAG_SIZE,
                     next->data, size);
        buffer_consume(next, size);
    }
    if (terminal->sizes.size + terminal->keys.size > MAX_WAITING_BYTES)
        websocket_pause(terminal->socket);
    else
        websocket_resume(terminal->socket);
}

static void on_opened(void *context, json_t *reply)
{
    struct terminal *terminal = context;
    int64_t next = json_get_integer(reply, "next", 0);
    int64_t skipped = terminal->offset >= 0 && next > terminal->offset ? next - terminal->offset : 0;
    terminal->is_open = true;
    terminal->offset = next;
    json_object_set(terminal->attach, "pid", json_object_get(reply, "pid"));
    if (terminal->wants_events) {
        websocket_send_json(terminal->socket, json_pack("{ss sO sO sO sI sI}", "type", "attached", "name",
                                                        json_object_get(terminal->attach, "name"), "pid",
                                                        json_object_get(reply, "pid"), "created",
                                                        json_object_get(reply, "created"), "offset",
                                                        (json_int_t)next, "skipped", (json_int_t)skipped));
    } else if (skipped > 0) {
        char *note = text_format("\r\n[%lld bytes of output were skipped]\r\n", (long long)skipped);
        websocket_send_binary(terminal->socket, note, strlen(note));
        free(note);
    }
    flush_input(terminal);
}

static void on_output(void *context, int tag, const char *data, size_t size)
{
    struct terminal *terminal = context;
    terminal->offset += (int64_t)size;
    if (!websocket_send_binary(terminal->socket, data, size))
        stream_pause(terminal->stream);
}

static void on_shell_ended(void *context, json_t *exit)
{
    struct terminal *terminal = context;
    stream_close(terminal->stream, NULL);
    terminal->stream = NULL;
    terminal->is_open = false;
    const char *reason = json_get_text(exit, "reason");
    int code = (int)json_get_integer(exit, "code", 128 + json_get_integer(exit, "signal", 0));
    if (terminal->wants_events)
        websocket_send_json(terminal->socket,
                            json_pack("{ss si ss*}", "type", "exit", "exit_code", code, "reason", reason));
    char *words = text_format("exit %d", code);
    websocket_close(terminal->socket, reason ? CLOSE_KILLED : CLOSE_EXITED, reason ? reason : words);
    free(words);
}

static void open_stream(struct terminal *terminal);

static void on_reopen_due(uv_timer_t *timer)
{
    open_stream(timer->data);
}

/* An open stream fails if Redis was away, or if this reader fell too far behind another. */
static void on_stream_closed(void *context, const struct failure *given)
{
    struct terminal *terminal = context;
    const struct gateway *gateway = terminal->gateway;
    uint64_t now_ms = uv_now(gateway->loop);
    struct failure failure;
    if (given)
        failure = *given;
    else
        failure_set(&failure, FAILURE_UNAVAILABLE, "The session's worker closed the terminal.");
    bool may_pass =
        failure.code == FAILURE_UNAVAILABLE || (terminal->is_open && failure.code == FAILURE_CONFLICT);
    if (terminal->is_open)
        terminal->reopen_until_ms =
            now_ms + (uint64_t)(settings_number(gateway->settings, "bus.request_timeout_s") * 1000);
    terminal->stream = NULL;
    terminal->is_open = false;
    if (may_pass && now_ms < terminal->reopen_until_ms) {
        uv_timer_start(&terminal->timer, on_reopen_due, REOPEN_MS, 0);
        return;
    }
    send_refusal(terminal, &failure);
    websocket_close(terminal->socket, CLOSE_REFUSED + failure_http_status(failure.code), failure.message);
}

static void open_stream(struct terminal *terminal)
{
    static const struct stream_handlers handlers = {on_opened, on_output, flush_input, on_shell_ended,
                                                    on_stream_closed};
    if (terminal->offset >= 0)
        json_object_set_new(terminal->attach, "offset", json_integer(terminal->offset));
    buffer_free(&terminal->sizes); /* The request has the latest. */
    terminal->stream = hub_open_stream(terminal->gateway->hub, websocket_caller(terminal->socket),
                                       terminal->attach, NULL, 0, &handlers, terminal);
}

/* Keys become a string of any bytes, and a resize an object. */
static json_t *parse_message(const char *data, size_t size, bool binary, struct failure *failure)
{
    static const struct field fields[] = {
        {"type", FIELD_TEXT, .required = true}, TERMINAL_SIZE_FIELDS(true), {0}};
    if (binary)
        return json_stringn_nocheck(data, size);
    json_t *message = json_parse(data, size, failure);
    if (!text_equal(json_get_text(message, "type"), "resize"))
        failure_set(failure, FAILURE_BAD_REQUEST,
                    "Send keys in binary messages. The only text message is {\"type\": \"resize\", \"cols\", "
                    "\"rows\"}.");
    else if (schema_check(fields, message, failure) == 0)
        return message;
    json_decref(message);
    return NULL;
}

static void on_message(void *context, json_t *message, size_t size, const struct failure *failure)
{
    struct terminal *terminal = context;
    if (failure) {
        send_refusal(terminal, failure);
    } else if (json_is_string(message)) {
        buffer_append(&terminal->keys, json_string_value(message), json_string_length(message));
    } else {
        json_int_t cols = json_get_integer(message, "cols", 0), rows = json_get_integer(message, "rows", 0);
        unsigned char bytes[TERMINAL_SIZE_BYTES] = {cols >> 8, cols & 0xff, rows >> 8, rows & 0xff};
        buffer_append(&terminal->sizes, bytes, sizeof bytes);
        json_object_update_new(terminal->attach, json_pack("{sI sI}", "cols", cols, "rows", rows));
    }
    flush_input(terminal);
}

static void on_drain(void *context)
{
    struct terminal *terminal = context;
    if (terminal->stream)
        stream_resume(terminal->stream);
}

static void terminal_free(struct terminal *terminal)
{
    buffer_free(&terminal->keys);
    buffer_free(&terminal->sizes);
    json_decref(terminal->attach);
    free(terminal);
}

static void on_timer_closed(uv_handle_t *timer)
{
    terminal_free(timer->data);
}

static void on_socket_closed(void *context)
{
    struct terminal *terminal = context;
    stream_close(terminal->stream, NULL);
    metric_add(&terminals, NULL, -1);
    uv_close((uv_handle_t *)&terminal->timer, on_timer_closed);
}

static void on_session_found(void *context, json_t *session, const struct failure *failure)
{
    static const struct websocket_handlers handlers = {parse_message, on_message, on_drain, on_socket_closed,
                                                       MAX_MESSAGE_BYTES};
    struct http_request *request = context;
    struct terminal *terminal = request->data;
    if (failure)
        http_fail(request, failure);
    else
        terminal->socket = websocket_accept(request, NULL, &handlers, terminal);
    if (!terminal->socket) {
        terminal_free(terminal);
        return;
    }
    metric_add(&terminals, NULL, 1);
    uv_timer_init(terminal->gateway->loop, &terminal->timer);
    terminal->timer.data = terminal;
    open_stream(terminal);
}

static int read_query(const struct http_request *request, struct terminal *terminal, struct failure *failure)
{
    static const struct {
        const char *name;
        int64_t max;
    } numbers[] = {{"cols", TERMINAL_MAX_SIZE}, {"rows", TERMINAL_MAX_SIZE}, {"pid", UINT32_MAX}};
    const char *name = http_query(request, "name");
    if (name && !schema_is_id(name))
        return failure_set(failure, FAILURE_BAD_REQUEST, "`name` must be 1 to 64 letters, digits, _ or -.");
    terminal->attach = json_pack("{ss ss ss}", "type", "terminal_attach", "session",
                                 http_param(request, "session"), "name", name ? name : "main");
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        int64_t value = 0;
        if (http_query_integer(request, numbers[i].name, 1, numbers[i].max, &value, failure) != 0)
            return failure->code;
        if (value > 0)
            json_object_set_new(terminal->attach, numbers[i].name, json_integer(value));
    }
    if (!http_query(request, "cols") != !http_query(request, "rows"))
        return failure_set(failure, FAILURE_BAD_REQUEST, "Give both `cols` and `rows`, or neither.");
    if (http_query(request, "offset") && !http_query(request, "pid"))
        return failure_set(failure, FAILURE_BAD_REQUEST,
                           "`offset` needs the `pid` of the shell that it is in.");
    if (http_query_integer(request, "offset", 0, INT64_C(1) << 53, &terminal->offset, failure) != 0)
        return failure->code;
    return http_query_flag(request, "events", &terminal->wants_events, failure);
}

/* The shell is opened only after the upgrade, since an approval can take longer than a handshake may. */
static void handle_upgrade(struct http_request *request)
{
    struct terminal *terminal = request->data = memory_new(sizeof *terminal);
    *terminal = (struct terminal){.gateway = request->gateway, .offset = -1};
    struct failure failure;
    if (read_query(request, terminal, &failure) != 0)
        on_session_found(request, NULL, &failure);
    else
        hub_get_session(request->gateway->hub, request->caller, http_param(request, "session"),
                        on_session_found, request);
}

const struct door terminal_door = {
    .name = "terminal",
    .routes =
        (const struct route[]){
            {"GET", "/v1/sessions/{session}/terminal", handle_upgrade, .scopes = SCOPE_EXECUTE}, {0}},
};
