/*
 * A client's messages. Shell requests are answered in order: executions go straight to the worker's queue,
 * while a query waits for those before it and holds back those behind it.
 */
#include <stdlib.h>
#include <string.h>

#include "gateway/doors/jupyter/socket.h"
#include "kernelgate/clock.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

enum {
    MAX_OUTSTANDING = 500, /* Half of a session's limit on waiting executions. */
    MAX_OUTSTANDING_BYTES = 32000000,
    MAX_WAITING = 2000,
    MAX_WAITING_BYTES = 32000000,
    MAX_CONTROL_CALLS = 64,
    RETRY_MS = 200,
};

static const char *header_field(const json_t *message, const char *name)
{
    return json_get_text(json_object_get(message, "header"), name);
}

/* The header as text, which requests_receive has put there. */
static const char *parent_of(const json_t *message)
{
    return json_get_text(message, "parent");
}

/* Sends the reply between a busy and an idle status. Takes `content`; NULL sends only the statuses. */
static void reply(struct jupyter_socket *socket, const json_t *message, json_t *content)
{
    const char *parent = parent_of(message), *type = header_field(message, "msg_type");
    send_status(socket, parent, "busy");
    if (content) {
        char reply_type[64];
        snprintf(reply_type, sizeof(reply_type), "%.*s_reply", (int)(strlen(type) - strlen("_request")),
                 type);
        json_object_update_missing_new(content, json_pack("{ss}", "status", "ok"));
        send_json(socket, json_get_text(message, "channel"), reply_type, parent, content);
    }
    send_status(socket, parent, "idle");
}

static json_t *failure_content(const struct failure *failure)
{
    json_t *content = send_error_content(failure_code_name(failure->code), failure->message);
    json_object_set_new(content, "status", json_string("error"));
    return content;
}

static json_t *kernel_info(struct jupyter_socket *socket, json_t *result)
{
    char *common = socket->door->python_version;
    const char *given = json_get_text(result, "python");
    /* The version is shown to all users and comes from an untrusted kernel, so check its characters. */
    if (given && !given[strspn(given, "0123456789.abrc+")]) {
        snprintf(socket->python_version, PYTHON_VERSION_SIZE, "%s", given);
        snprintf(common, PYTHON_VERSION_SIZE, "%s", !*common || text_equal(common, given) ? given : "3");
    }
    const char *version = *socket->python_version ? socket->python_version : *common ? common : "3";
    return json_pack("{ss ss ss s[] s[] ss+ s{ss ss ss ss ss ss s{ss si}}}", "protocol_version", "5.3",
                     "implementation", "kernelgate", "implementation_version", KERNELGATE_VERSION,
                     "help_links", "supported_features", "banner",
                     "kernelgate " KERNELGATE_VERSION ", with IPython on Python ", version, "language_info",
                     "name", "python", "version", version, "mimetype", "text/x-python", "file_extension",
                     ".py", "pygments_lexer", "ipython3", "nbconvert_exporter", "python", "codemirror_mode",
                     "name", "ipython", "version", 3);
}

static json_t *completions(struct jupyter_socket *socket, json_t *result)
{
    json_t *types = json_array(), *matches = json_object_get(result, "matches"), *match;
    json_int_t start = json_get_integer(result, "start", 0), end = json_get_integer(result, "end", 0);
    size_t index;
    json_array_foreach(matches, index, match)
    {
        json_array_append_new(
            types, json_pack("{sI sI sO sO* ss}", "start", start, "end", end, "text", match, "type",
                             json_array_get(json_object_get(result, "types"), index), "signature", ""));
    }
    return json_pack("{sO* sI sI s{so}}", "matches", matches, "cursor_start", start, "cursor_end", end,
                     "metadata", "_jupyter_types_experimental", types);
}

static json_t *help(struct jupyter_socket *socket, json_t *result)
{
    return json_pack("{sb sO* s{}}", "found", json_get_flag(result, "found", false), "data",
                     json_object_get(result, "data"), "metadata");
}

static json_t *as_it_is(struct jupyter_socket *socket, json_t *result)
{
    return json_copy(result);
}

static const struct query_kind {
    const char *type, *request;
    json_t *(*content)(struct jupyter_socket *socket, json_t *result);
} queries[] = {
    {"kernel_info_request", "kernel_info", kernel_info},
    {"complete_request", "complete", completions},
    {"inspect_request", "inspect", help},
    {"is_complete_request", "is_complete", as_it_is},
    {"history_request", "history", as_it_is},
    {"comm_info_request", "comm_info", as_it_is},
};

static const struct query_kind *find_query(const json_t *message)
{
    for (size_t i = 0; i < COUNT_OF(queries); i++)
        if (text_equal(header_field(message, "msg_type"), queries[i].type))
            return &queries[i];
    return NULL;
}

static void drop_first(struct jupyter_socket *socket)
{
    socket->waiting_bytes -= json_get_integer(json_array_get(socket->waiting, 0), "size", 0);
    json_array_remove(socket->waiting, 0);
}

static void on_retry(uv_timer_t *timer)
{
    struct jupyter_socket *socket = timer->data;
    socket->querying = false;
    requests_advance(socket);
}

static void on_query_ended(struct jupyter_socket *socket, json_t *message, json_t *result,
                           const struct failure *failure)
{
    if (failure && failure->code == FAILURE_CONFLICT) { /* Another client's cell is running. */
        uv_timer_start(&socket->retry_timer, on_retry, RETRY_MS, 0);
        return;
    }
    const struct query_kind *query = find_query(message);
    /* A client that may only watch must still get through its handshake. */
    bool answerable = !failure || (failure->code == FAILURE_FORBIDDEN && query->content == kernel_info);
    reply(socket, message, answerable ? query->content(socket, result) : failure_content(failure));
    drop_first(socket);
    on_retry(&socket->retry_timer);
}

static void start_query(struct jupyter_socket *socket, const struct query_kind *query, json_t *message)
{
    json_t *content = json_object_get(message, "content"), *request = json_copy(content);
    json_object_del(request, "id");
    json_object_set_new(request, "type", json_string(query->request));
    json_object_set_new(request, "cursor",
                        json_integer(json_get_integer(content, "cursor_pos", CODE_MAX_BYTES)));
    json_object_set_new(request, "history_session", json_integer(json_get_integer(content, "session", 0)));
    socket->querying = true;
    socket_call(socket, request, message, on_query_ended);
}

static void on_execute_ended(struct jupyter_socket *socket, json_t *id, json_t *result,
                             const struct failure *failure)
{
    json_t *execution = json_object_get(socket->executions, json_string_value(id));
    if (failure && execution && !json_get_flag(execution, "queued", false))
        events_fail_execution(socket, json_string_value(id), failure_code_name(failure->code),
                              failure->message);
}

static json_t *execute_request(const json_t *content)
{
    bool silent = json_get_flag(content, "silent", false);
    json_t *expressions = json_object_get(content, "user_expressions");
    return json_pack("{sO* sb sb sb sb sO*}", "code", json_object_get(content, "code"), "silent", silent,
                     "store_history", json_get_flag(content, "store_history", !silent), "interactive",
                     json_get_flag(content, "allow_stdin", false), "stop_on_error",
                     !silent && json_get_flag(content, "stop_on_error", true), "user_expressions",
                     json_object_size(expressions) ? expressions : NULL);
}

/* A comm message runs the user's callbacks, so it takes its turn among the cells, as a silent one. */
static json_t *comm_request(const json_t *message)
{
    return json_pack("{ss sb sb s{ss sO sO sO}}", "code", "", "silent", 1, "interactive", 0, "comm", "action",
                     header_field(message, "msg_type"), "content", json_object_get(message, "content"),
                     "metadata", json_object_get(message, "metadata"), "buffers",
                     json_object_get(message, "buffers"));
}

static void start_execution(struct jupyter_socket *socket, json_t *message, bool is_comm)
{
    char id[33];
    crypto_random_hex(id, sizeof(id));
    json_t *request = is_comm ? comm_request(message) : execute_request(json_object_get(message, "content"));
    bool stops = json_get_flag(request, "stop_on_error", false);
    json_object_update_new(request, json_pack("{ss ss s{sO ss sb sb}}", "type", "execute", "id", id, "client",
                                              "header", json_object_get(message, "header"), "socket",
                                              socket->client, "comm", is_comm, "stops", stops));
    json_int_t size = json_get_integer(message, "size", 0);
    json_object_set_new(socket->executions, id,
                        json_pack("{ss sb sb sb sI}", "parent", parent_of(message), "mine", 1, "comm",
                                  is_comm, "stops", stops, "awaited", size));
    socket->outstanding++;
    socket->outstanding_bytes += size;
    json_t *key = json_string(id);
    socket_call(socket, request, key, on_execute_ended);
    json_decref(key);
}

static void on_revived(struct jupyter_socket *socket, json_t *message, json_t *result,
                       const struct failure *failure)
{
    /* If it failed, the waiting request is refused next, with the reason. */
    socket->lost = false;
    on_retry(&socket->retry_timer);
}

/* Returns false if it must go on waiting. */
static bool start_first(struct jupyter_socket *socket, json_t *message)
{
    const char *type = header_field(message, "msg_type");
    const struct query_kind *query = find_query(message);
    bool is_comm =
        text_equal(type, "comm_open") || text_equal(type, "comm_msg") || text_equal(type, "comm_close");
    bool aborted = json_get_flag(message, "aborted", false);
    if (socket->lost) { /* Jupyter starts a dead kernel again unasked, and its clients count on that. */
        socket->querying = true;
        socket_call(socket, json_pack("{ss}", "type", "resume"), NULL, on_revived);
        return false;
    }
    if (is_comm || (text_equal(type, "execute_request") && !aborted)) {
        if (socket->outstanding >= MAX_OUTSTANDING || socket->outstanding_bytes >= MAX_OUTSTANDING_BYTES)
            return false;
        start_execution(socket, message, is_comm);
    } else if (socket->outstanding) {
        return false;
    } else if (query) {
        start_query(socket, query, message);
        return false;
    } else {
        reply(socket, message, aborted ? json_pack("{ss}", "status", "aborted") : NULL);
    }
    return true;
}

void requests_advance(struct jupyter_socket *socket)
{
    while (!socket->querying && json_array_size(socket->waiting) &&
           start_first(socket, json_array_get(socket->waiting, 0)))
        drop_first(socket);
    bool full = json_array_size(socket->waiting) >= MAX_WAITING || socket->waiting_bytes >= MAX_WAITING_BYTES;
    if (full != socket->throttled)
        (full ? websocket_pause : websocket_resume)(socket->websocket);
    socket->throttled = full;
}

void requests_abort_waiting(struct jupyter_socket *socket)
{
    json_t *message;
    size_t index;
    json_array_foreach(socket->waiting, index, message)
    {
        if (text_equal(header_field(message, "msg_type"), "execute_request"))
            json_object_set_new(message, "aborted", json_true());
    }
}

static void on_control_ended(struct jupyter_socket *socket, json_t *message, json_t *result,
                             const struct failure *failure)
{
    json_t *restart = json_object_get(json_object_get(message, "content"), "restart");
    socket->control_calls--;
    reply(socket, message, failure ? failure_content(failure) : json_pack("{sO*}", "restart", restart));
}

/* Returns false for a message that is not answered out of turn. */
static bool handle_control(struct jupyter_socket *socket, json_t *message)
{
    const char *type = header_field(message, "msg_type");
    bool interrupts = text_equal(type, "interrupt_request");
    if (interrupts || text_equal(type, "shutdown_request")) {
        struct failure failure;
        failure_set(&failure, FAILURE_RATE_LIMITED, "Too many control requests are waiting.");
        /* As in Jupyter Server, a kernel that is shut down this way comes back. Only DELETE ends it. */
        if (++socket->control_calls > MAX_CONTROL_CALLS)
            on_control_ended(socket, message, NULL, &failure);
        else
            socket_call(socket,
                        json_pack("{ss sb}", "type", interrupts ? "interrupt" : "restart", "keep_queue", 1),
                        message, on_control_ended);
        return true;
    }
    if (!text_equal(json_get_text(message, "channel"), "control"))
        return false;
    reply(socket, message, text_equal(type, "kernel_info_request") ? kernel_info(socket, NULL) : NULL);
    return true;
}

void requests_receive(struct jupyter_socket *socket, json_t *message, size_t size)
{
    if (text_equal(json_get_text(message, "channel"), "stdin") ||
        text_equal(header_field(message, "msg_type"), "input_reply")) {
        input_reply(socket, message);
        return;
    }
    if (socket->session_is_stale)
        crypto_random_uuid(socket->session);
    socket->session_is_stale = false;
    struct buffer header = {0};
    json_append(&header, json_object_get(message, "header"));
    json_object_update_new(
        message, json_pack("{ss sI sb}", "parent", header.data, "size", (json_int_t)size, "aborted", 0));
    buffer_free(&header);
    if (handle_control(socket, message))
        return;
    json_array_append(socket->waiting, message);
    socket->waiting_bytes += size;
    requests_advance(socket);
}
