/* The tool that asks a person, without any code. */
#include <math.h>

#include "gateway/toolbox/ask.h"

#include "gateway/toolbox/catalog.h"
#include "gateway/toolbox/report.h"
#include "gateway/toolbox/sessions.h"
#include "gateway/toolbox/tracker.h"
#include "kernelgate/crypto.h"
#include "kernelgate/text.h"

/* An open prompt keeps its session awake, so one that everybody has forgotten must end. */
enum {
    DEFAULT_TIMEOUT_S = 86400
};

void ask_present(struct tool_call *call, json_t *state)
{
    const char *outcome = json_get_text(state, "outcome");
    json_t *value = json_object_get(state, "value");
    /* jansson cannot write an integer past 64 bits, so the agent gets its digits as text. */
    if (json_is_real(value) && fabs(json_real_value(value)) > 0x1p53 && json_get_text(state, "value_json"))
        value = json_object_get(state, "value_json");
    json_t *structured = json_pack("{ss ss sO*}", "status", outcome ? outcome : "waiting", "session",
                                   tool_session(call), "answer", value);
    struct buffer text = {0};
    if (!outcome) {
        report_open_prompt(call->user, json_object_get(state, "prompt"), structured, &text);
    } else if (text_equal(outcome, "answered")) {
        buffer_append_text(&text, "The person answered: ");
        if (json_is_string(value))
            buffer_append_text(&text, json_string_value(value));
        else if (value)
            json_append(&text, value);
    } else {
        buffer_append_text(&text, text_equal(outcome, "declined")  ? "The person declined to answer."
                                  : text_equal(outcome, "timeout") ? "Nobody answered in time."
                                                                   : "The question was withdrawn.");
    }
    json_object_set_new(structured, "note", json_from_bytes(text.data, text.size));
    tool_finish(call, tool_result(structured, text.data));
    buffer_free(&text);
}

static void on_asked(void *context, json_t *ok, const struct failure *failure)
{
    struct tool_call *call = context;
    if (!tool_failed(call, failure))
        tracker_existing(call, tool_session(call), json_get_text(call->notes, "id"), true, 0);
}

static void on_session_ready(void *context, json_t *session, const struct failure *failure)
{
    struct tool_call *call = context;
    char random[17];
    if (tool_failed(call, failure))
        return;
    crypto_random_hex(random, sizeof random);
    json_object_set_new(call->notes, "id", json_sprintf(QUESTION_ID_PREFIX "%s", random));
    json_t *request = json_pack("{ss ss si}", "type", "ask_user", "session", tool_session(call), "timeout_s",
                                DEFAULT_TIMEOUT_S);
    json_object_update(request, call->arguments);
    json_object_update(request, call->notes);
    if (json_array_size(json_object_get(request, "options")) == 0)
        json_object_del(request, "options");
    sessions_request(call, request, on_asked);
}

static void ask_user(struct tool_call *call)
{
    sessions_ensure(call->user->gateway, &call->user->caller, tool_session(call), on_session_ready, call);
}

const struct tool ask_tools[] = {
    {"ask_user", "Ask the person",
     "Asks the person a question and waits for the answer. Use it when you need a decision or a fact that "
     "only they have; never for a password. If the status is waiting, give them the notebook link and call "
     "wait.",
     FIELDS({"question", FIELD_TEXT, "One clear question.", .required = true, .min = 1, .max = 4000},
            {"options", FIELD_LIST,
             "Answers to offer. Unless `kind` is given, the person may also type their own.", .max = 100,
             .item = ITEM(.type = FIELD_TEXT, .min = 1, .max = 500)},
            {"kind", FIELD_TEXT,
             "The form of the answer. choice (one) and multi (several) need `options`; confirm is yes or no.",
             .choices = CHOICES("text", "choice", "multi", "confirm", "number")},
            {"default", FIELD_ANY, "The answer to suggest, which must suit `kind`."},
            {"timeout_s", FIELD_NUMBER, "Give up after this many seconds.", .min = 0.1, .max = 604800,
             .default_json = "86400"},
            SESSION_ARGUMENT),
     FIELDS({"status", FIELD_TEXT, "answered, declined, timeout, cancelled, or waiting: call wait."},
            {"answer", FIELD_ANY, "Text, a number, true or false, or a list of options."},
            {"session", FIELD_TEXT, "The session in whose notebook the question appears."},
            REPORT_PROMPT_FIELD, REPORT_NOTEBOOK_FIELD, {"note", FIELD_TEXT, "The same in plain words."}),
     HINT_OPEN_WORLD, DELEGATE_NEVER, ask_user},
    {0},
};
