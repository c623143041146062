#include "gateway/doors/mcp/legacy.h"

#include <stdio.h>
#include <string.h>

#include "gateway/doors/mcp/elicitation.h"
#include "gateway/doors/mcp/methods.h"
#include "kernelgate/clock.h"
#include "kernelgate/crypto.h"
#include "kernelgate/memory.h"
#include "kernelgate/records.h"
#include "kernelgate/text.h"

#define TOPIC "mcp"
#define SESSION_TTL_MS (14 * 86400000LL)

enum {
    SESSION_FORMAT = 1,
    MAX_SESSIONS = 200000,
};

static struct record_id session_record(const struct http_request *http, const char *id)
{
    return (struct record_id){"mcp_session", http->caller->user, id};
}

static void on_session_stored(void *context, json_t *stored, const struct failure *failure)
{
    struct rpc *rpc = context;
    struct mcp_post *post = rpc->post;
    if (failure) {
        rpc_fail(rpc, failure);
        return;
    }
    http_set_header(post->http, "Mcp-Session-Id", "%s", post->mcp_session);
    rpc_reply(rpc, json_pack("{ss s{s{sb} s{}} so ss}", "protocolVersion", mcp_revision_name(post->revision),
                             "capabilities", "tools", "listChanged", true, "resources", "serverInfo",
                             rpc_server_info(), "instructions", mcp_instructions));
}

void legacy_initialize(struct rpc *rpc)
{
    struct mcp_post *post = rpc->post;
    const char *version = json_get_text(rpc->params, "protocolVersion");
    if (!version || json_is_array(post->body)) {
        rpc_error(rpc, RPC_INVALID_PARAMS, NULL, "initialize needs params.protocolVersion, and comes alone.");
        return;
    }
    post->revision = mcp_revision_find(version) < MCP_MODERN ? mcp_revision_find(version) : MCP_2025_11;
    crypto_random_hex(post->mcp_session, sizeof post->mcp_session);
    const json_t *declared = json_object_get(json_object_get(rpc->params, "capabilities"), "elicitation");
    json_t *session =
        json_pack("{si ss so*}", "format", SESSION_FORMAT, "version", mcp_revision_name(post->revision),
                  "elicitation", elicitation_modes(declared));
    records_put(post->door->gateway->bus, session_record(post->http, post->mcp_session), session,
                &(struct record_write){RECORD_ABSENT, SESSION_TTL_MS, MAX_SESSIONS}, on_session_stored, rpc);
    json_decref(session);
}

static void refuse_session(struct mcp_post *post)
{
    post_refuse(post, 404, RPC_SERVER_ERROR, NULL, "This MCP session has ended. Send initialize again.");
}

static void on_session_found(void *context, json_t *record, const struct failure *failure)
{
    struct mcp_post *post = context;
    if (failure && failure->code == FAILURE_NOT_FOUND) {
        refuse_session(post);
        return;
    }
    if (failure) {
        post_refuse(post, failure_http_status(failure->code), RPC_INTERNAL_ERROR, failure_to_json(failure),
                    failure->message);
        return;
    }
    const json_t *session = json_object_get(record, "value");
    if (json_get_integer(record, "expires_at", 0) - clock_unix_ms() < SESSION_TTL_MS / 2)
        records_put(post->door->gateway->bus, session_record(post->http, post->mcp_session), session,
                    &(struct record_write){json_get_integer(record, "version", 0), SESSION_TTL_MS}, NULL,
                    NULL);
    post->revision = mcp_revision_find(json_get_text(session, "version"));
    post->elicitation = json_incref(json_object_get(session, "elicitation"));
    methods_start(post);
}

void legacy_admit(struct mcp_post *post)
{
    const char *id = http_header(post->http, "mcp-session-id");
    if (text_equal(json_get_text(post->body, "method"), "initialize")) {
        methods_start(post);
    } else if (!id) {
        post_refuse(post, 400, RPC_SERVER_ERROR, NULL,
                    "The Mcp-Session-Id header is missing. Send initialize first, whose reply carries it.");
    } else if (strlen(id) != MCP_SESSION_ID_SIZE - 1 || !schema_is_id(id)) {
        refuse_session(post);
    } else {
        memcpy(post->mcp_session, id, MCP_SESSION_ID_SIZE);
        records_get(post->door->gateway->bus, session_record(post->http, id), on_session_found, post);
    }
}

static void on_session_deleted(void *context, json_t *record, const struct failure *failure)
{
    if (failure)
        http_fail(context, failure);
    else
        http_reply(context, 204, NULL, NULL, 0);
}

void legacy_end_session(struct http_request *request)
{
    const char *id = http_header(request, "mcp-session-id");
    if (schema_is_id(id))
        records_delete(request->gateway->bus, session_record(request, id), on_session_deleted, request);
    else
        http_refuse(request, FAILURE_NOT_FOUND, "There is no such MCP session.");
}

/* Takes `news`, and ends the message that brought it. */
static void signal_gateways(struct rpc *rpc, json_t *news)
{
    json_object_set_new(news, "mcp_session", json_string(rpc->post->mcp_session));
    signal_send(rpc->post->door->gateway->bus, TOPIC, news);
    json_decref(news);
    rpc_drop(rpc);
}

static void on_signal(void *context, json_t *news)
{
    struct mcp_door *door = context;
    struct rpc *rpc;
    LIST_FOREACH(rpc, &door->calls, in_door)
    {
        if (!text_equal(rpc->post->mcp_session, json_get_text(news, "mcp_session")))
            continue;
        if (json_equal(rpc->id, json_object_get(news, "cancel"))) {
            tool_cancel(&rpc->call, true);
            return;
        }
        if (text_equal(rpc->elicitation_id, json_get_text(news, "elicitation"))) {
            rpc->elicitation_id[0] = '\0';
            tracker_replied(&rpc->call, (enum asking_reply)json_get_integer(news, "reply", ASKING_DISMISSED),
                            json_get_text(news, "problem"));
            return;
        }
    }
}

void legacy_listen(struct mcp_door *door)
{
    signal_listen(door->gateway->bus, TOPIC, on_signal, door);
}

void legacy_cancel(struct rpc *rpc)
{
    json_t *id = json_object_get(rpc->params, "requestId");
    if (json_is_integer(id) || (json_is_string(id) && json_string_length(id) <= 1000))
        signal_gateways(rpc, json_pack("{sO}", "cancel", id));
    else
        rpc_drop(rpc);
}

/*
 * An elicitation's id is MODE.SESSION.PROMPT.RANDOM, so the gateway that gets the answer can deliver it, even
 * if the call that asked has ended. The answer is given with the rights of whoever sends it.
 */
void legacy_ask(struct tool_call *call, json_t *prompt, const char *problem)
{
    struct rpc *rpc = CONTAINER_OF(call, struct rpc, call);
    char random[9];
    crypto_random_hex(random, sizeof random);
    snprintf(rpc->elicitation_id, sizeof rpc->elicitation_id, "%s.%s.%s.%s",
             elicitation_needs_page(prompt) ? "url" : "form", json_get_text(prompt, "session"),
             json_get_text(prompt, "prompt"), random);
    json_t *params = elicitation_params(rpc->post, prompt, problem);
    if (elicitation_needs_page(prompt))
        json_object_set_new(params, "elicitationId", json_string(rpc->elicitation_id));
    rpc_send(rpc, rpc->elicitation_id, "elicitation/create", params);
}

void legacy_withdraw(struct tool_call *call)
{
    struct rpc *rpc = CONTAINER_OF(call, struct rpc, call);
    rpc_send(rpc, NULL, "notifications/cancelled",
             json_pack("{ss ss}", "requestId", rpc->elicitation_id, "reason",
                       "This question is no longer open here."));
    rpc->elicitation_id[0] = '\0';
}

static void on_delivered(struct rpc *rpc, enum asking_reply reply, const char *problem)
{
    signal_gateways(rpc, json_pack("{sO si so*}", "elicitation", rpc->id, "reply", reply, "problem",
                                   problem ? json_from_bytes(problem, strlen(problem)) : NULL));
}

void legacy_take_response(struct rpc *rpc)
{
    const char *id = json_string_value(rpc->id);
    char mode[5], session[ID_SIZE], prompt[ID_SIZE];
    if (id && strlen(id) < ELICITATION_ID_SIZE &&
        sscanf(id, "%4[^.].%64[^.].%64[^.]", mode, session, prompt) == 3)
        elicitation_deliver(rpc, (struct elicited){session, prompt, text_equal(mode, "url")},
                            json_object_get(rpc->message, "result"), on_delivered);
    else
        rpc_drop(rpc);
}
