/*
 * The process service, whose Start and Connect are Connect streams. The command belongs to the worker, and
 * runs on when its stream ends early.
 */
#include "gateway/doors/e2b/e2b.h"

#include "kernelgate/memory.h"
#include "kernelgate/stream.h"

enum {
    KEEPALIVE_MS = 10000,
    REOPEN_MS = 250
};

/* Passes one command's output on to one client. */
struct relay {
    struct http_request *request;
    struct hub_call *call; /* That starts the command. */
    struct stream *output;
    json_int_t pid;
    int64_t offset; /* Of the next byte of output; -1 until it is known. */
    bool is_open;   /* The worker has accepted `output`. */
    bool is_terminal;
    uint64_t reopen_until_ms;
    uv_timer_t deadline, timer; /* The second sends keepalives, or opens `output` again. */
};

json_t *e2b_process_message(const struct http_request *request, const char *type, json_int_t pid)
{
    return json_pack("{ss ss sI}", "type", type, "session", e2b_sandbox_id(request), "pid", pid);
}

json_int_t e2b_pid_in(const json_t *body)
{
    return json_get_integer(json_object_get(body, "process"), "pid", 0);
}

static bool send_event(struct relay *relay, const char *name, json_t *fields)
{
    return e2b_send_message(relay->request, json_pack("{s{so}}", "event", name, fields));
}

static bool send_output(struct relay *relay, const char *name, const char *data, size_t size)
{
    struct buffer encoded = {0};
    base64_append(&encoded, data, size);
    bool has_room = send_event(relay, "data", json_pack("{ss%}", name, encoded.data, encoded.size));
    buffer_free(&encoded);
    return has_room;
}

static void on_timer_closed(uv_handle_t *handle)
{
    free(CONTAINER_OF(handle, struct relay, timer));
}

static void on_deadline_closed(uv_handle_t *handle)
{
    uv_close((uv_handle_t *)&CONTAINER_OF(handle, struct relay, deadline)->timer, on_timer_closed);
}

/* Takes `error`, which is NULL after the command's end. */
static void relay_end(struct relay *relay, json_t *error)
{
    hub_cancel(relay->call);
    stream_close(relay->output, NULL);
    uv_timer_stop(&relay->timer);
    e2b_end_stream(relay->request, error);
    uv_close((uv_handle_t *)&relay->deadline, on_deadline_closed);
}

static json_t *end_event(const json_t *exit)
{
    int signal = (int)json_get_integer(exit, "signal", 0), code = (int)json_get_integer(exit, "code", -1);
    json_t *status = signal ? json_sprintf("signal: %s", signal == SIGKILL ? "killed" : strsignal(signal))
                            : json_sprintf("exit status %d", code);
    json_t *reason = json_object_get(exit, "reason");
    return json_pack("{si sb sO* so}", "exitCode", code, "exited", !signal, "error",
                     reason      ? reason
                     : code != 0 ? status
                                 : NULL,
                     "status", status);
}

/* On `unavailable` the SDKs look at the sandbox, and raise their error for one that was killed. */
static void end_with_sandbox(struct relay *relay)
{
    relay_end(relay, json_pack("{ss ss}", "code", "unavailable", "message",
                               "The sandbox ended while the command ran."));
}

static void on_keepalive_due(uv_timer_t *timer)
{
    send_event(CONTAINER_OF(timer, struct relay, timer), "keepalive", json_object());
}

static void on_opened(void *context, json_t *reply)
{
    struct relay *relay = context;
    relay->is_open = true;
    relay->is_terminal = json_get_flag(reply, "terminal", false);
    uv_timer_start(&relay->timer, on_keepalive_due, KEEPALIVE_MS, KEEPALIVE_MS);
    if (relay->offset >= 0)
        return;
    relay->offset = json_get_integer(reply, "next", 0);
    send_event(relay, "start", json_pack("{sI}", "pid", relay->pid));
}

static void on_output(void *context, int tag, const char *data, size_t size)
{
    struct relay *relay = context;
    relay->offset += (int64_t)size;
    uv_timer_again(&relay->timer);
    if (!send_output(relay, relay->is_terminal ? "pty" : tag == 0 ? "stdout" : "stderr", data, size))
        stream_pause(relay->output);
}

static void on_drain(void *context)
{
    struct relay *relay = context;
    if (relay->output)
        stream_resume(relay->output);
}

static void on_exit_known(void *context, json_t *exit)
{
    struct relay *relay = context;
    if (json_get_flag(exit, "session_ended", false)) {
        end_with_sandbox(relay);
        return;
    }
    /* The Python SDK's exception shows only standard error. */
    if (json_get_text(exit, "reason")) {
        char *note = text_format("[Killed: %s]\n", json_get_text(exit, "reason"));
        send_output(relay, relay->is_terminal ? "pty" : "stderr", note, strlen(note));
        free(note);
    }
    send_event(relay, "end", end_event(exit));
    relay_end(relay, NULL);
}

static void read_output(struct relay *relay);

static void on_reopen_due(uv_timer_t *timer)
{
    read_output(CONTAINER_OF(timer, struct relay, timer));
}

/* The worker keeps recent output, so a short break in the link to Redis need not end a long command's. */
static void on_output_closed(void *context, const struct failure *failure)
{
    struct relay *relay = context;
    const struct gateway *gateway = relay->request->gateway;
    uint64_t now_ms = uv_now(gateway->loop);
    bool was_reopening = !relay->is_open && relay->reopen_until_ms > 0;
    if (relay->is_open)
        relay->reopen_until_ms =
            now_ms + (uint64_t)(settings_number(gateway->settings, "bus.request_timeout_s") * 1000);
    relay->is_open = false;
    relay->output = NULL;
    if (!failure || (failure->code == FAILURE_NOT_FOUND && relay->offset >= 0))
        end_with_sandbox(relay);
    else if (failure->code == FAILURE_UNAVAILABLE && now_ms < relay->reopen_until_ms)
        uv_timer_start(&relay->timer, on_reopen_due, REOPEN_MS, 0);
    else if (was_reopening)
        relay_end(relay, json_pack("{ss ss}", "code", "unavailable", "message", failure->message));
    else
        relay_end(relay, e2b_rpc_error(failure));
}

static void read_output(struct relay *relay)
{
    static const struct stream_handlers handlers = {
        .on_opened = on_opened, .on_data = on_output, .on_end = on_exit_known, .on_closed = on_output_closed};
    struct http_request *request = relay->request;
    json_t *read = e2b_process_message(request, "command_read", relay->pid);
    if (relay->offset >= 0)
        json_object_set_new(read, "offset", json_integer(relay->offset));
    relay->output = hub_open_stream(request->gateway->hub, request->caller, read, NULL, 0, &handlers, relay);
    json_decref(read);
}

static void on_deadline(uv_timer_t *timer)
{
    relay_end(CONTAINER_OF(timer, struct relay, deadline),
              json_pack("{ss ss}", "code", "deadline_exceeded", "message", "The command is still running."));
}

static void on_gone(void *context)
{
    relay_end(context, json_pack("{ss ss}", "code", "unavailable", "message", "The connection is ending."));
}

/* Begins the reply, and gives the request's one message in `*body`. NULL if it has been ended. */
static struct relay *relay_open(struct http_request *request, json_t **body)
{
    if (!(*body = e2b_begin_stream(request)))
        return NULL;
    struct relay *relay = memory_new(sizeof *relay);
    relay->request = request;
    relay->offset = -1;
    uv_timer_init(request->gateway->loop, &relay->deadline);
    uv_timer_init(request->gateway->loop, &relay->timer);
    uint64_t timeout_ms = e2b_timeout_ms(request);
    if (timeout_ms > 0)
        uv_timer_start(&relay->deadline, on_deadline, timeout_ms, 0);
    http_on_drain(request, on_drain, relay);
    http_on_gone(request, on_gone, relay);
    return relay;
}

static void on_started(void *context, json_t *ok, const struct failure *failure)
{
    struct relay *relay = context;
    relay->call = NULL;
    if (failure) {
        relay_end(relay, e2b_rpc_error(failure));
        return;
    }
    relay->pid = json_get_integer(ok, "pid", 0);
    relay->offset = 0;
    send_event(relay, "start", json_pack("{sI}", "pid", relay->pid));
    read_output(relay);
}

static void add_terminal_size(json_t *message, const json_t *body)
{
    const json_t *size = json_object_get(json_object_get(body, "pty"), "size");
    json_object_set(message, "cols", json_object_get(size, "cols"));
    json_object_set(message, "rows", json_object_get(size, "rows"));
}

void e2b_start_process(struct http_request *request)
{
    json_t *body;
    struct relay *relay = relay_open(request, &body);
    if (!relay)
        return;
    json_t *process = json_object_get(body, "process"),
           *argv = json_pack("[O?]", json_object_get(process, "cmd"));
    json_array_extend(argv, json_object_get(process, "args"));
    /* A login shell would reset PATH, and `python` would no longer be the session's. */
    size_t login_at = text_equal(json_string_value(json_array_get(argv, 1)), "-i") ? 2 : 1;
    if (text_equal(json_get_text(process, "cmd"), "/bin/bash") &&
        text_equal(json_string_value(json_array_get(argv, login_at)), "-l"))
        json_array_remove(argv, login_at);
    relay->is_terminal = json_is_object(json_object_get(body, "pty"));
    json_t *start =
        json_pack("{ss ss so sO* sO* sb}", "type", relay->is_terminal ? "terminal_start" : "command_start",
                  "session", e2b_sandbox_id(request), "argv", argv, "env", json_object_get(process, "envs"),
                  "cwd", json_object_get(process, "cwd"), "stdin", json_get_flag(body, "stdin", false));
    add_terminal_size(start, body);
    relay->call = e2b_ask(request, start, on_started, relay);
    json_decref(body);
}

void e2b_connect_process(struct http_request *request)
{
    json_t *body;
    struct relay *relay = relay_open(request, &body);
    if (!relay)
        return;
    relay->pid = e2b_pid_in(body);
    json_decref(body);
    read_output(relay);
}

static void on_listed(void *context, json_t *ok, const struct failure *failure)
{
    if (failure) {
        http_fail(context, failure);
        return;
    }
    json_t *processes = json_array(), *commands = json_object_get(ok, "commands");
    for (size_t i = 0; i < json_array_size(commands); i++) {
        json_t *command = json_array_get(commands, i), *argv = json_object_get(command, "argv"),
               *args = json_copy(argv);
        json_array_remove(args, 0);
        json_array_append_new(
            processes, json_pack("{sO s{sO so sO* sO*}}", "pid", json_object_get(command, "pid"), "config",
                                 "cmd", json_array_get(argv, 0), "args", args, "envs",
                                 json_object_get(command, "env"), "cwd", json_object_get(command, "cwd")));
    }
    http_reply_json(context, 200, json_pack("{so}", "processes", processes));
}

void e2b_list_processes(struct http_request *request)
{
    e2b_ask(request, json_pack("{ss ss}", "type", "command_list", "session", e2b_sandbox_id(request)),
            on_listed, request);
}

void e2b_signal_process(struct http_request *request)
{
    bool gentle = text_equal(json_get_text(request->json, "signal"), "SIGNAL_SIGTERM");
    json_t *message = e2b_process_message(request, "command_signal", e2b_pid_in(request->json));
    json_object_set_new(message, "signal", json_string(gentle ? "terminate" : "kill"));
    e2b_ask(request, message, e2b_on_empty_object, request);
}

void e2b_resize_terminal(struct http_request *request)
{
    json_t *message = e2b_process_message(request, "terminal_resize", e2b_pid_in(request->json));
    add_terminal_size(message, request->json);
    e2b_ask(request, message, e2b_on_empty_object, request);
}
