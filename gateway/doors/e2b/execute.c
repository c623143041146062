/* POST /execute: runs a cell and streams what happens, as one JSON object on each line. */
#include "gateway/doors/e2b/e2b.h"

#include "gateway/doors/e2b/lines.h"
#include "gateway/run/run.h"
#include "kernelgate/memory.h"

#define SHELL_NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

enum {
    KEEP_ALIVE_MS = 5000
};

const struct field e2b_execute_fields[] = {
    {"code", FIELD_CONTENT, .required = true},
    {"context_id", FIELD_TEXT},
    {"language", FIELD_TEXT},
    {"env_vars", FIELD_MAP, .item = ITEM(.type = FIELD_TEXT)},
    {0},
};

struct cell {
    struct http_request *request;
    struct run *run;
    json_t *ending; /* The error line that says why it stopped, or NULL. */
};

/* Takes `line`. It is ASCII, since the JavaScript SDK breaks a character that spans two reads. */
static void append_line(struct buffer *text, json_t *line)
{
    json_append_ascii(text, line);
    json_decref(line);
    buffer_append_text(text, "\n");
}

/* Takes `line`. */
static void send_line(struct http_request *request, json_t *line)
{
    struct buffer text = {0};
    append_line(&text, line);
    http_write(request, text.data, text.size);
    buffer_free(&text);
}

static void on_accepted(void *context, json_t *ok)
{
    struct cell *cell = context;
    http_begin(cell->request, 200, "application/x-ndjson", -1);
    http_keep_alive(cell->request, KEEP_ALIVE_MS, "{\"type\":\"keepalive\"}\n");
}

static void prepare_line(const struct hub_event *event, struct hub_prepared *prepared)
{
    json_t *parsed = json_load_stored(event->json, event->size);
    json_t *line = e2b_line_of_event(parsed);
    json_decref(parsed);
    if (line)
        append_line(&prepared->text, line);
}

static void on_event(void *context, const struct run_event *event)
{
    struct cell *cell = context;
    const struct buffer *line = &event->prepared.text;
    if (line->size > 0 && !http_write(cell->request, line->data, line->size))
        run_pause(cell->run);
}

static void cell_end(struct cell *cell, bool whole)
{
    if (whole) {
        if (cell->ending)
            send_line(cell->request, json_incref(cell->ending));
        send_line(cell->request, json_pack("{ss}", "type", "end_of_execution"));
        http_end(cell->request);
    } else {
        http_abort(cell->request);
    }
    json_decref(cell->ending);
    free(cell);
}

/* The SDKs learn that a sandbox has died from a reply that is cut off, and would take a whole one for
 * success. */
static void on_sandbox_checked(void *context, json_t *session, const struct failure *failure)
{
    cell_end(context, failure ? failure->code != FAILURE_NOT_FOUND : e2b_is_running(session));
}

static json_t *ending_of(const json_t *done)
{
    const char *status = json_get_text(done, "status");
    const char *message = json_get_text(json_object_get(done, "error"), "message");
    const char *name = text_equal(status, "crashed")   ? "ContextRestarting"
                       : text_equal(status, "timeout") ? "TimeoutError"
                                                       : "ExecutionAborted";
    if (!message && (text_equal(status, "error") || text_equal(status, "interrupted")))
        return NULL;
    const char *variables = json_get_text(done, "variables");
    char *value =
        text_format("%s%s", message ? message : status,
                    text_equal(variables, "rolled_back") ? "\nThe variables are as they were before it."
                    : text_equal(variables, "lost")      ? "\nThe variables are lost."
                                                         : "");
    json_t *line = e2b_error_line(name, value);
    free(value);
    return line;
}

static void on_end(void *context, json_t *result, const struct failure *failure)
{
    struct cell *cell = context;
    struct http_request *request = cell->request;
    http_on_gone(request, NULL, NULL);
    http_on_drain(request, NULL, NULL);
    if (failure) {
        const char *context_id = json_get_text(request->json, "context_id");
        if (context_id && failure->code == FAILURE_NOT_FOUND)
            e2b_refuse_context(request, context_id);
        else
            http_fail(request, failure);
        free(cell);
        return;
    }
    if (!text_equal(json_get_text(result, "status"), "ok"))
        cell->ending = ending_of(result);
    if (cell->ending)
        hub_get_session(request->gateway->hub, request->caller, e2b_sandbox_id(request), on_sandbox_checked,
                        cell);
    else
        cell_end(cell, true);
}

static void on_drain(void *context)
{
    run_resume(((struct cell *)context)->run);
}

/* E2B has no route to interrupt: a client that gives up closes its connection. */
static void on_gone(void *context)
{
    struct cell *cell = context;
    run_cancel(cell->run, !cell->request->gateway->stopping);
    cell_end(cell, false);
}

/* A bash cell is a cell magic of the context's kernel: see worker/kernel/bash_session.py. */
static void wrap_for_bash(json_t *execute)
{
    struct buffer code = {0};
    const json_t *script = json_object_get(execute, "code");
    buffer_append_text(&code, "%%bash_session");
    json_t *env = json_object_get(execute, "env");
    for (void *at = json_object_iter(env); at; at = json_object_iter_next(env, at)) {
        const char *name = json_object_iter_key(at);
        if (!name[strspn(name, SHELL_NAME_LETTERS)])
            buffer_printf(&code, " %s", name);
    }
    buffer_append_text(&code, "\n");
    buffer_append(&code, json_string_value(script), json_string_length(script));
    json_object_set_new(execute, "code", json_stringn(code.data, code.size));
    buffer_free(&code);
}

void e2b_execute(struct http_request *request)
{
    static const struct run_handlers handlers = {
        .on_accepted = on_accepted, .on_event = on_event, .on_end = on_end, .prepare = prepare_line};
    json_t *body = request->json;
    const char *context = json_get_text(body, "context_id");
    char session[ID_SIZE];
    if (context && json_get_text(body, "language")) {
        http_refuse(request, FAILURE_BAD_REQUEST, "Give a context or a language, not both.");
        return;
    }
    if (!e2b_check_language(request) || !e2b_context_session(request, context, session))
        return;

    json_t *execute = json_pack("{ss sO sb sO*}", "session", session, "code", json_object_get(body, "code"),
                                "interactive", false, "env", json_object_get(body, "env_vars"));
    if (e2b_wants_bash(request))
        wrap_for_bash(execute);
    struct cell *cell = memory_new(sizeof *cell);
    cell->request = request;
    cell->run =
        run_start(request->gateway, request->caller, execute, &(struct run_options){0}, &handlers, cell);
    json_decref(execute);
    http_on_drain(request, on_drain, cell);
    http_on_gone(request, on_gone, cell);
}
