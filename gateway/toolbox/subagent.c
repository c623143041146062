#include "gateway/toolbox/subagent.h"

#include <stdlib.h>

#include "gateway/toolbox/catalog.h"
#include "gateway/toolbox/delegation.h"
#include "gateway/toolbox/jobs.h"
#include "gateway/toolbox/keywords.h"
#include "gateway/toolbox/screen.h"
#include "gateway/toolbox/sessions.h"
#include "gateway/toolbox/urls.h"
#include "kernelgate/text.h"

/* The token outlasts the job's time limit, so that the limit is what ends a long one, and is named. */
enum {
    TOKEN_MARGIN_S = 60
};

static json_t *cut(const json_t *text, size_t max_bytes, const char *advice)
{
    struct buffer kept = {0};
    screen_append_cut(&kept, json_string_value(text), json_string_length(text), max_bytes, advice);
    for (size_t i = 0; i < kept.size; i++)
        if (kept.data[i] == '\0')
            kept.data[i] = ' ';
    json_t *string = json_from_bytes(kept.data, kept.size);
    buffer_free(&kept);
    return string;
}

/* A job that was lost with its worker has only a reason. */
static json_t *error_of(const json_t *result)
{
    const char *reason = json_get_text(result, "reason");
    struct failure failure;
    if (json_get_text(json_object_get(result, "error"), "message"))
        failure_from_json(&failure, json_object_get(result, "error"));
    else
        failure_set(&failure, FAILURE_UNAVAILABLE, "%s", reason ? reason : "The sub-agent failed.");
    /* Without these, the hint would be the code's usual one, which is about sending a request again. */
    if (text_equal(json_get_text(result, "status"), "timeout"))
        failure_hint(&failure,
                     "Give it a smaller task, or ask the operator to raise model.subagent_timeout_s.");
    else if (!text_equal(json_get_text(result, "status"), "error"))
        failure_hint(&failure, "If the task is still wanted, spawn another sub-agent.");
    return failure_to_json(&failure);
}

void subagent_report(struct tool_call *call, json_t *result)
{
    static const struct field kept[] = {{"status"}, {"session"}, {"steps"}, {"tokens"}, {0}};
    const char *status = json_get_text(result, "status"), *reason = json_get_text(result, "reason");
    const char *session = json_get_text(result, "session"), *job = json_get_text(result, "job");
    size_t max_bytes = (size_t)settings_integer(call->user->gateway->settings, "mcp.output_bytes");
    char *advice =
        text_format("For the rest, call jobs with session \"%s\", job \"%s\" and offset 0", session, job);
    json_t *structured = tool_pick(kept, result);
    json_object_update_new(structured,
                           json_pack("{ss so so}", "execution", job, "notebook_url",
                                     url_of_notebook(call->user, session), "log",
                                     cut(json_object_get(result, "stderr"), max_bytes / 4, advice)));
    const char *log = json_get_text(structured, "log");
    struct buffer text = {0};
    if (text_equal(status, "ok")) {
        json_object_set_new(structured, "conclusion",
                            cut(json_object_get(result, "stdout"), max_bytes, advice));
        json_object_update_new(structured, json_pack("{ss*}", "note", reason));
        buffer_printf(&text, "%s\n\n%s%s", json_get_text(structured, "conclusion"), reason ? reason : "",
                      reason ? " " : "");
    } else if (text_equal(status, "running")) {
        buffer_printf(
            &text,
            "%sThe sub-agent is still working. Call wait with session \"%s\" and execution \"%s\", or stop "
            "it with kill_job, giving that id as `job`. Do not spawn it again. A person can watch at %s",
            log, session, job, json_get_text(structured, "notebook_url"));
    } else {
        json_t *error = error_of(result);
        buffer_printf(&text, "%sThe sub-agent ended without a conclusion. %s\n", log,
                      json_get_text(error, "message"));
        tool_append_advice(&text, error);
        buffer_append_text(&text, "\n");
        json_object_set_new(structured, "error", error);
    }
    if (!text_equal(status, "running"))
        buffer_printf(
            &text, "Its variables and files are in the session %s. Close that when you are done with them.",
            session);
    tool_finish(call, tool_result(structured, text.data));
    buffer_free(&text);
    free(advice);
}

static double time_limit_s(const struct tool_call *call)
{
    return settings_number(call->user->gateway->settings, "model.subagent_timeout_s");
}

static void on_started(void *context, json_t *started, const struct failure *failure)
{
    struct tool_call *call = context;
    if (failure) {
        delegation_abandon(call, failure);
        return;
    }
    json_object_set(call->arguments, "session", json_object_get(call->notes, "session"));
    jobs_follow_own(call, json_get_text(started, "job"));
}

static void on_delegated(struct tool_call *call)
{
    const char *token_id = json_get_text(call->notes, "token_id");
    if (call->cancelled) {
        struct failure failure;
        failure_set(&failure, FAILURE_CONFLICT, "The call was cancelled.");
        delegation_abandon(call, &failure);
        return;
    }
    sessions_request(call,
                     json_pack("{ss ss+ ss ss ss* ss sf}", "type", "subagent", "id", SUBAGENT_ID_PREFIX,
                               token_id, "session", json_get_text(call->notes, "session"), "command",
                               tool_text(call, "task"), "context", tool_text(call, "context"), "token_id",
                               token_id, "time_limit_s", time_limit_s(call)),
                     on_started);
}

static void spawn_subagent(struct tool_call *call)
{
    static const struct delegation_use use = {"sub-agent", on_delegated};
    if (keywords_is_blank(tool_text(call, "task")))
        tool_refuse(call, FAILURE_BAD_REQUEST, "Say what the sub-agent is to do.", "task is blank.");
    else
        delegation_open(call, (int64_t)time_limit_s(call) + TOKEN_MARGIN_S, &use);
}

const struct tool subagent_tools[] = {
    {"spawn_subagent", "Run a sub-agent",
     "Has a model carry out a task in a new, empty session, and returns its conclusion. Use it to hand off a "
     "self-contained part of a job. The sub-agent knows only `task` and `context`. It cannot ask a person, "
     "save anything or spawn another, and its steps, tokens and time are limited. If the status is running, "
     "call wait.",
     FIELDS({"task", FIELD_TEXT, "What it is to do, and what to report.", .required = true, .min = 1,
             .max = 32000},
            {"context", FIELD_TEXT, "What else it should know.", .max = 32000}, DELEGATION_TOOLS_ARGUMENT),
     FIELDS({"status", FIELD_TEXT, "ok, error, timeout, killed or lost; or running: call wait."},
            {"conclusion", FIELD_TEXT, "Its final reply."},
            {"log", FIELD_TEXT, "Its tool calls so far, and how each ended."},
            {"steps", FIELD_INTEGER, "How many replies of the model it used."},
            {"tokens", FIELD_INTEGER, "How many tokens it used."},
            {"session", FIELD_TEXT, "Where it worked, which stays until it is closed."},
            {"execution", FIELD_TEXT, "Its id, for wait and kill_job."},
            {"notebook_url", FIELD_TEXT, "Where a person can watch it."},
            {"note", FIELD_TEXT, "What else you should know, in plain words."}),
     HINT_OPEN_WORLD, DELEGATE_NEVER, spawn_subagent},
    {0},
};
