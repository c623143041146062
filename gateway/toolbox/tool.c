#include "gateway/toolbox/tool.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

const char *tool_text(const struct tool_call *call, const char *argument)
{
    return json_get_text(call->arguments, argument);
}

const char *tool_session(const struct tool_call *call)
{
    const char *named = tool_text(call, "session");
    return named ? named : call->user->default_session;
}

struct session_words tool_session_words(const struct tool_user *user, const char *session)
{
    struct session_words words = {""};
    if (!user->core)
        snprintf(words.text, sizeof words.text, "session \"%s\" and ", session);
    return words;
}

uint64_t tool_deadline_ms(const struct tool_call *call, double wait_s)
{
    const struct gateway *gateway = call->user->gateway;
    wait_s = wait_s > 0 ? wait_s : settings_number(gateway->settings, "mcp.wait_s");
    return uv_now(gateway->loop) + (uint64_t)(wait_s * 1000);
}

struct caller tool_internal_caller(const struct tool_call *call)
{
    struct caller caller = call->user->caller;
    caller.approval = false;
    caller.session[0] = '\0';
    return caller;
}

json_t *tool_result(json_t *structured, const char *text)
{
    struct buffer shown = {0};
    if (text)
        buffer_append_text(&shown, text);
    else
        json_append(&shown, structured);
    json_t *result = json_pack("{s[{ss so}] so sb}", "content", "type", "text", "text",
                               json_from_bytes(shown.data, shown.size), "structuredContent", structured,
                               "isError", json_object_get(structured, "error") != NULL);
    buffer_free(&shown);
    return result;
}

void tool_result_add(json_t *result, json_t *item)
{
    json_array_append_new(json_object_get(result, "content"), item);
}

void tool_finish(struct tool_call *call, json_t *result)
{
    if (call->cancelled) {
        json_decref(result);
        result = NULL;
    }
    call->on_cancel = NULL;
    call->host->finish(call, result);
}

void tool_reply(struct tool_call *call, json_t *structured)
{
    tool_finish(call, tool_result(structured, NULL));
}

void tool_append_advice(struct buffer *out, const json_t *error)
{
    const char *hint = json_get_text(error, "hint");
    buffer_printf(out, "[code: %s; %s] %s", json_get_text(error, "code"),
                  json_get_flag(error, "retryable", false) ? "retryable" : "do not retry unchanged",
                  hint ? hint : "");
}

/* The hub's and the worker's hints name requests, which an agent knows only by their tools' names. */
static void name_tool(struct failure *failure, const char *request, const char *tool)
{
    const struct failure before = *failure;
    const char *at = strstr(before.hint, request);
    if (at)
        failure_hint(failure, "%.*s%s%s", (int)(at - before.hint), before.hint, tool, at + strlen(request));
}

json_t *tool_failure(const struct failure *failure)
{
    struct failure told = *failure;
    name_tool(&told, "`resume`", "resume_session");
    name_tool(&told, "`restart`", "restart_session");
    json_t *error = failure_to_json(&told);
    struct buffer text = {0};
    buffer_printf(&text, "Error: %s\n", failure->message);
    tool_append_advice(&text, error);
    json_t *result = tool_result(json_pack("{so}", "error", error), text.data);
    buffer_free(&text);
    return result;
}

void tool_fail(struct tool_call *call, const struct failure *failure)
{
    tool_finish(call, tool_failure(failure));
}

void tool_refuse(struct tool_call *call, enum failure_code code, const char *hint, const char *format, ...)
{
    struct failure failure = {.code = code};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(failure.message, sizeof failure.message, format, arguments);
    va_end(arguments);
    failure_hint(&failure, "%s", hint);
    tool_fail(call, &failure);
}

bool tool_failed(struct tool_call *call, const struct failure *failure)
{
    if (failure)
        tool_fail(call, failure);
    return failure != NULL;
}

void tool_cancel(struct tool_call *call, bool stop_work)
{
    if (call->cancelled)
        return;
    call->cancelled = true;
    call->stop_work = stop_work;
    if (call->on_cancel)
        call->on_cancel(call);
}

json_t *tool_pick(const struct field *fields, const json_t *object)
{
    json_t *picked = json_object();
    for (const struct field *field = fields; field->name; field++) {
        json_t *value = json_object_get(object, field->name);
        if (value && !json_is_null(value))
            json_object_set(picked, field->name, value);
    }
    return picked;
}
