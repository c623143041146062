/* A child session, and a token for a sub-agent that works only there, over MCP, with the tools named. */
#include "gateway/toolbox/delegation.h"

#include <string.h>

#include "gateway/auth/auth.h"
#include "gateway/toolbox/catalog.h"
#include "gateway/toolbox/saved.h"
#include "gateway/toolbox/sessions.h"
#include "gateway/toolbox/urls.h"
#include "kernelgate/crypto.h"
#include "kernelgate/text.h"

#define KIND "delegation"

enum {
    DEFAULT_LIFE_S = 3600
};

void delegation_load(struct gateway *gateway, const struct caller *caller, bus_callback *callback,
                     void *context)
{
    records_get(gateway->bus, (struct record_id){KIND, caller->user, caller->token_id}, callback, context);
}

static int64_t life_s(const struct tool_call *call)
{
    return json_get_integer(call->arguments, "expires_in_s", 0);
}

static const struct delegation_use *use_of(const struct tool_call *call)
{
    return call->work;
}

void delegation_abandon(struct tool_call *call, const struct failure *failure)
{
    sessions_request(
        call, json_pack("{ss ss}", "type", "close", "session", json_get_text(call->notes, "session")), NULL);
    tool_fail(call, failure);
}

static void hand_over(struct tool_call *call)
{
    const char *task = tool_text(call, "task"), *background = tool_text(call, "context");
    if (task || background)
        json_object_set_new(call->notes, "briefing",
                            json_sprintf("%s%s%s", task ? task : "", task && background ? "\n\n" : "",
                                         background ? background : ""));
    json_object_set_new(call->notes, "url", url_of_mcp(call->user));
    json_object_set_new(call->notes, "notebook_url",
                        url_of_notebook(call->user, json_get_text(call->notes, "session")));
    tool_reply(call, json_incref(call->notes));
}

static void on_limits_stored(void *call, json_t *stored, const struct failure *failure)
{
    if (failure)
        delegation_abandon(call, failure);
    else
        use_of(call)->opened(call);
}

static void on_token_made(void *context, json_t *token, const struct failure *failure)
{
    struct tool_call *call = context;
    if (failure) {
        delegation_abandon(call, failure);
        return;
    }
    json_t *allowed = json_object_get(call->arguments, "allowed_tools");
    json_t *limits = json_pack("{so}", "allowed_tools", allowed ? json_incref(allowed) : json_array());
    json_object_update(call->notes, limits);
    json_object_set_new(limits, "base_url",
                        json_from_bytes(call->user->base_url, strlen(call->user->base_url)));
    json_object_set(call->notes, "token", json_object_get(token, "token"));
    json_object_set(call->notes, "token_id", json_object_get(token, "id"));
    json_object_set(call->notes, "expires_at", json_object_get(token, "expires_at"));
    tool_records_put(call, KIND, json_get_text(token, "id"), limits,
                     (struct record_write){RECORD_ANY_VERSION, .ttl_ms = life_s(call) * 1000},
                     on_limits_stored);
    json_decref(limits);
}

static void on_session_made(void *context, json_t *made, const struct failure *failure)
{
    struct tool_call *call = context;
    if (tool_failed(call, failure))
        return;
    const struct caller *parent = &call->user->caller;
    json_object_set(call->notes, "session", json_object_get(made, "session"));
    json_object_set(call->notes, "skipped", json_object_get(made, "skipped"));
    bool has_workspace = json_get_text(made, "workspace") != NULL;
    if (has_workspace && !json_get_flag(call->arguments, "workspace_access", false)) {
        struct failure refusal;
        failure_set(&refusal, FAILURE_FORBIDDEN,
                    "A copy of that session shares the workspace `%s`, so the sub-agent could read and "
                    "change all of it.",
                    json_get_text(made, "workspace"));
        failure_hint(&refusal, "Pass workspace_access: true to allow that, or leave from_session out.");
        delegation_abandon(call, &refusal);
        return;
    }
    json_t *options =
        json_pack("{ss so ss sI sb sb ss*}", "user", parent->user, "scopes",
                  scopes_to_json(parent->scopes & (SCOPE_EXECUTE | SCOPE_WATCH)), "session",
                  json_get_text(made, "session"), "expires_in_s", (json_int_t)life_s(call), "delegated", true,
                  "workspace_access", has_workspace, "label", use_of(call)->label);
    token_create(call->user->gateway, parent, options, on_token_made, call);
    json_decref(options);
}

static bool is_saved(const json_t *saved_tools, const char *name)
{
    size_t index;
    json_t *tool;
    json_array_foreach(saved_tools, index, tool)
    {
        if (text_equal(json_get_text(tool, "name"), name))
            return true;
    }
    return false;
}

static void check_and_start(struct tool_call *call, json_t *saved_tools)
{
    size_t index;
    json_t *entry;
    json_array_foreach(json_object_get(call->arguments, "allowed_tools"), index, entry)
    {
        const char *name = json_string_value(entry);
        const struct tool *tool = catalog_find(name);
        if (is_saved(saved_tools, name) && catalog_offers_saved(call->user, name))
            continue;
        if (!tool || !catalog_offers(call->user, name)) {
            tool_refuse(call, FAILURE_BAD_REQUEST, "Name only tools that you have yourself.",
                        "allowed_tools: you have no tool called %s.", name);
            return;
        }
        if (tool->delegation == DELEGATE_NEVER) {
            tool_refuse(call, FAILURE_FORBIDDEN, "Leave it out of allowed_tools.",
                        "%s cannot be delegated: a sub-agent may not ask a person, save anything, manage "
                        "sessions or delegate.",
                        name);
            return;
        }
    }
    char name[17] = "sub-";
    crypto_random_hex(name + strlen(name), sizeof name - strlen(name));
    const char *source = tool_text(call, "from_session");
    sessions_request(call,
                     source ? json_pack("{ss ss ss}", "type", "fork", "session", source, "into", name)
                            : sessions_creation(call->user->gateway, name),
                     on_session_made);
}

void delegation_open(struct tool_call *call, int64_t life_s, const struct delegation_use *use)
{
    call->work = (void *)use;
    json_object_set_new(call->arguments, "expires_in_s", json_integer(life_s));
    tool_records_load(call, SAVED_TOOL_KIND, check_and_start);
}

static void delegate_session(struct tool_call *call)
{
    static const struct delegation_use use = {NULL, hand_over};
    delegation_open(call, json_get_integer(call->arguments, "expires_in_s", DEFAULT_LIFE_S), &use);
}

const struct tool delegation_tools[] = {
    {"delegate_session", "Prepare a sub-agent",
     "Makes a child session and a token for a sub-agent that you run yourself. Use it to hand off a "
     "self-contained part of a job. The sub-agent connects to `url` over MCP with that token, and works only "
     "in that session. It cannot ask a person, save memories, tools, skills or tasks, or delegate again. You "
     "can read the child's files and variables; call close_session on it afterwards.",
     FIELDS(DELEGATION_TOOLS_ARGUMENT,
            {"from_session", FIELD_ID, "Start the child as a copy of this session, instead of empty."},
            {"workspace_access", FIELD_FLAG, "Let it use the whole workspace, if from_session is on one."},
            {"expires_in_s", FIELD_INTEGER, "How long the token works.", .min = 1, .max = 604800,
             .default_json = "3600"},
            {"task", FIELD_TEXT, "What the sub-agent is to do; it is returned in `briefing`.", .max = 8000},
            {"context", FIELD_TEXT, "What else it should know; it is returned in `briefing`.", .max = 8000}),
     FIELDS(
         {"session", FIELD_TEXT, "The child session."}, {"url", FIELD_TEXT, "The MCP endpoint."},
         {"token", FIELD_TEXT, "The sub-agent's bearer token. It is shown only this once."},
         {"token_id", FIELD_TEXT, "For revoking the token."},
         {"expires_at", FIELD_INTEGER, "When the token ends, as Unix time in milliseconds."},
         {"allowed_tools", FIELD_LIST, "As given; empty for the default set.",
          .item = ITEM(.type = FIELD_TEXT)},
         {"skipped", FIELD_LIST, "Variables that could not be copied.", .item = ITEM(.type = FIELD_OBJECT)},
         {"briefing", FIELD_TEXT, "The task and its context, for the sub-agent's prompt."},
         {"notebook_url", FIELD_TEXT, "Where a person can watch the child."}),
     0, DELEGATE_NEVER, delegate_session},
    {0},
};
