/*
 * Where the tool calls of spawn_subagent's sub-agents come in. It has no routes, since they come as signals
 * (kernelgate/subagent.h). Each is made as the sub-agent's delegated token, just as one at /mcp would be.
 */
#include "gateway/doors/door.h"

#include <stdlib.h>
#include <sys/queue.h>

#include "gateway/auth/auth.h"
#include "gateway/toolbox/catalog.h"
#include "gateway/toolbox/delegation.h"
#include "kernelgate/memory.h"
#include "kernelgate/records.h"
#include "kernelgate/subagent.h"
#include "kernelgate/text.h"

/* A worker repeats a request for as long as bus.request_timeout_s, and this leaves a wide margin. */
enum {
    CLAIM_MARGIN_MS = 60000
};

struct subagent_door {
    struct gateway *gateway;
    LIST_HEAD(, relayed_call) calls;
};

struct relayed_call {
    LIST_ENTRY(relayed_call) link;
    json_t *signal, *request, *delegation;
    bool is_ours; /* No other gateway has taken it. */
    struct tool_user user;
    struct tool_call call;
};

/* Takes `fields`. */
static void reply(const struct relayed_call *relayed, json_t *fields)
{
    json_object_set(fields, "token_id", json_object_get(relayed->signal, "token_id"));
    json_object_set(fields, "call", json_object_get(relayed->signal, "call"));
    signal_send(relayed->user.gateway->bus, json_get_text(relayed->signal, "reply_to"), fields);
    json_decref(fields);
}

static void drop(struct relayed_call *relayed)
{
    LIST_REMOVE(relayed, link);
    json_decref(relayed->call.arguments);
    json_decref(relayed->call.notes);
    json_decref(relayed->delegation);
    json_decref(relayed->request);
    json_decref(relayed->signal);
    free(relayed);
}

/* Takes `outcome`, which is NULL if there is none. */
static void conclude(struct relayed_call *relayed, json_t *outcome)
{
    char *text = json_to_text(outcome ? outcome : json_null());
    reply(relayed, json_pack("{ss}", "outcome", text));
    free(text);
    json_decref(outcome);
    drop(relayed);
}

/* True if the call has ended, by a failure or because it was cancelled meanwhile. */
static bool has_ended(struct relayed_call *relayed, const struct failure *failure)
{
    /* A cancelled `wait` goes on to its tool, which then stops the work that it was to follow. */
    bool must_stop_work = relayed->call.stop_work && text_equal(relayed->call.name, "wait");
    if ((relayed->call.cancelled && !must_stop_work) || (failure && failure->code == FAILURE_UNAVAILABLE)) {
        conclude(relayed, NULL);
    } else if (failure) {
        reply(relayed, json_pack("{ss+ ss}", "refusal", "The sub-agent may no longer use its tools. ",
                                 failure->message, "code", failure_code_name(failure->code)));
        drop(relayed);
    } else {
        return false;
    }
    return true;
}

static void finish(struct tool_call *call, json_t *result)
{
    static const struct field followed[] = {{"status"}, {"session"},      {"execution"},
                                            {"job"},    {"notebook_url"}, {0}};
    json_t *outcome = result ? tool_pick(followed, json_object_get(result, "structuredContent")) : NULL;
    if (outcome) {
        json_t *text = json_object_get(json_array_get(json_object_get(result, "content"), 0), "text");
        json_object_set_new(outcome, "text", text ? json_incref(text) : json_string(""));
        json_object_set_new(outcome, "is_error", json_boolean(json_get_flag(result, "isError", false)));
    }
    json_decref(result);
    conclude(CONTAINER_OF(call, struct relayed_call, call), outcome);
}

static void ignore_progress(struct tool_call *call, const char *message)
{
}

static bool can_ask(const struct tool_call *call, const json_t *prompt)
{
    return false;
}

static void refuse_unknown(struct tool_call *call)
{
    tool_refuse(call, FAILURE_NOT_FOUND, "Use one of the tools that you are offered.", "There is no tool %s.",
                call->name);
}

static void on_listed(void *context, json_t *listing, const struct failure *failure)
{
    static const struct field kept[] = {{"name"}, {"description"}, {"inputSchema"}, {0}};
    if (has_ended(context, failure))
        return;
    json_t *tools = json_array(), *tool;
    size_t index;
    json_array_foreach(json_object_get(listing, "tools"), index, tool)
    {
        json_array_append_new(tools, tool_pick(kept, tool));
    }
    conclude(context, json_pack("{so}", "tools", tools));
}

static void on_delegation_found(void *context, json_t *record, const struct failure *failure)
{
    struct relayed_call *relayed = context;
    struct tool_user *user = &relayed->user;
    if (has_ended(relayed, failure))
        return;
    relayed->delegation = json_incref(json_object_get(record, "value"));
    user->allowed_tools = json_object_get(relayed->delegation, "allowed_tools");
    user->base_url = json_get_text(relayed->delegation, "base_url");
    user->default_session = user->caller.session;
    struct failure refusal;
    if (!relayed->call.name)
        catalog_list(user, on_listed, relayed);
    else if (auth_spend(user->gateway, &user->caller, &refusal) != 0)
        tool_fail(&relayed->call, &refusal);
    else
        catalog_call(&relayed->call, refuse_unknown);
}

static void on_identified(void *context, const struct auth_result *identity)
{
    struct relayed_call *relayed = context;
    if (has_ended(relayed, identity->failure.code ? &identity->failure : NULL))
        return;
    relayed->user.caller = identity->caller;
    delegation_load(relayed->user.gateway, &relayed->user.caller, on_delegation_found, relayed);
}

static void on_claimed(void *context, json_t *stored, const struct failure *failure)
{
    struct relayed_call *relayed = context;
    if (failure) {
        drop(relayed);
        return;
    }
    relayed->is_ours = true;
    reply(relayed, json_object());
    const json_t *text = json_object_get(relayed->signal, "request");
    struct failure refusal;
    relayed->request = json_parse(json_string_value(text), json_string_length(text), &refusal);
    if (!relayed->request) {
        tool_fail(&relayed->call, &refusal);
        return;
    }
    relayed->call.name = json_get_text(relayed->request, "name");
    relayed->call.arguments = json_incref(json_object_get(relayed->request, "arguments"));
    struct auth_result identity;
    if (auth_recall(relayed->user.gateway, json_get_text(relayed->signal, "token_id"), &identity,
                    on_identified, relayed))
        on_identified(relayed, &identity);
}

static void claim(struct subagent_door *door, json_t *signal)
{
    static const struct tool_host host = {finish, ignore_progress, can_ask};
    struct gateway *gateway = door->gateway;
    struct relayed_call *relayed = memory_new(sizeof *relayed);
    *relayed = (struct relayed_call){
        .signal = json_incref(signal),
        .user = {gateway, .is_operators_model = true},
        .call = {&relayed->user, &host, .notes = json_object(), .cell_id = json_get_text(signal, "call")}};
    LIST_INSERT_HEAD(&door->calls, relayed, link);
    struct record_write write = {
        RECORD_ABSENT, .ttl_ms = bus_setting_ms(gateway->settings, "bus.request_timeout_s") + CLAIM_MARGIN_MS,
        .payer = OPERATOR_USER, .urgent = true};
    records_put(
        gateway->bus,
        (struct record_id){"subagent_call", json_get_text(signal, "token_id"), json_get_text(signal, "call")},
        json_true(), &write, on_claimed, relayed);
}

static void on_signal(void *context, json_t *signal)
{
    struct subagent_door *door = context;
    const char *token_id = json_get_text(signal, "token_id"), *id = json_get_text(signal, "call");
    bool ended = json_get_flag(signal, "ended", false);
    for (struct relayed_call *relayed = LIST_FIRST(&door->calls), *next; relayed; relayed = next) {
        next = LIST_NEXT(relayed, link);
        if (!text_equal(token_id, json_get_text(relayed->signal, "token_id")))
            continue;
        if (ended) {
            tool_cancel(&relayed->call, true);
        } else if (text_equal(id, json_get_text(relayed->signal, "call"))) {
            if (relayed->is_ours)
                reply(relayed, json_object());
            return;
        }
    }
    if (token_id && id && json_get_text(signal, "reply_to") &&
        json_is_string(json_object_get(signal, "request")) && !door->gateway->stopping)
        claim(door, signal);
}

static int open_door(struct gateway *gateway, void **state, struct failure *failure)
{
    struct subagent_door *door = *state = memory_new(sizeof *door);
    door->gateway = gateway;
    if (settings_text(gateway->settings, "model.chat")[0])
        signal_listen(gateway->bus, SUBAGENT_TOPIC, on_signal, door);
    return 0;
}

static void stop_door(void *state)
{
    struct subagent_door *door = state;
    for (struct relayed_call *relayed = LIST_FIRST(&door->calls), *next; relayed; relayed = next) {
        next = LIST_NEXT(relayed, link);
        tool_cancel(&relayed->call, false);
    }
}

static const struct route no_routes[] = {{0}};

const struct door subagent_door = {"subagent", no_routes, .open = open_door, .stop = stop_door, .free = free};
