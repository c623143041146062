#include "gateway/doors/mcp/parking.h"

#include <stdlib.h>
#include <string.h>

#include "gateway/doors/mcp/calls.h"
#include "gateway/doors/mcp/elicitation.h"
#include "kernelgate/crypto.h"
#include "kernelgate/memory.h"
#include "kernelgate/records.h"
#include "kernelgate/text.h"

#define KIND "mcp_parked"

enum {
    PARKED_FORMAT = 1,
    PARKED_TTL_MS = 86400000,
    STATE_SIZE = 33,
    MAX_SORTED_BYTES = 1100000,
};

/* Sorting lets a client repeat them in another order, but jansson writes large ones too slowly. */
static char *arguments_to_text(const json_t *arguments)
{
    bool is_small = !json_holds_folded(arguments) && json_text_size(arguments) <= MAX_SORTED_BYTES;
    return is_small ? json_dumps(arguments, JSON_COMPACT | JSON_SORT_KEYS) : json_to_text(arguments);
}

/* Ties a state to one token and one call. Free it. */
static char *key_of(const struct rpc *rpc, const char *state)
{
    char digest[SHA256_HEX_SIZE];
    const json_t *arguments = json_object_get(rpc->params, "arguments");
    char *text = json_object_size(arguments) ? arguments_to_text(arguments) : NULL;
    crypto_sha256_hex(text ? text : "", text ? strlen(text) : 0, digest);
    free(text);
    return text_format("%s/%s/%.64s/%s", state, rpc->post->user.caller.token_id, rpc->call.name, digest);
}

static void on_parked(void *context, json_t *stored, const struct failure *failure)
{
    struct tool_call *call = context;
    if (!tool_failed(call, failure))
        tool_finish(call, json_incref(json_object_get(call->notes, "interim")));
}

void parking_park(struct tool_call *call, json_t *prompt, const char *problem, json_t *state)
{
    struct rpc *rpc = CONTAINER_OF(call, struct rpc, call);
    const char *id = json_get_text(prompt, "prompt");
    char name[STATE_SIZE];
    crypto_random_hex(name, sizeof name);
    json_object_set_new(call->notes, "interim",
                        json_pack("{ss s{s{ss so}} ss}", "resultType", "input_required", "inputRequests", id,
                                  "method", "elicitation/create", "params",
                                  elicitation_params(rpc->post, prompt, problem), "requestState", name));
    json_t *parked =
        json_pack("{si ss ss sb so}", "format", PARKED_FORMAT, "session", json_get_text(prompt, "session"),
                  "prompt", id, "by_page", elicitation_needs_page(prompt), "watch", state);
    char *key = key_of(rpc, name);
    records_put(call->user->gateway->bus, (struct record_id){KIND, call->user->caller.user, key}, parked,
                &(struct record_write){RECORD_ABSENT, PARKED_TTL_MS}, on_parked, call);
    free(key);
    json_decref(parked);
}

bool parking_is_repeat(const struct rpc *rpc)
{
    const json_t *state = json_object_get(rpc->params, "requestState");
    return (state && !json_is_null(state)) ||
           json_object_size(json_object_get(rpc->params, "inputResponses"));
}

static void go_on(struct rpc *rpc, enum asking_reply reply, const char *problem)
{
    tracker_resume(&rpc->call, json_object_get(rpc->call.notes, "watch"), reply, problem);
}

static void refuse_state(struct rpc *rpc)
{
    calls_refuse(rpc, "requestState is missing, used up, too old or from another call. The code was not run "
                      "again: call the wait tool to go on with it.");
}

static void on_unparked(void *context, json_t *record, const struct failure *failure)
{
    struct rpc *rpc = context;
    if (failure && failure->code == FAILURE_NOT_FOUND) {
        refuse_state(rpc);
        return;
    }
    if (tool_failed(&rpc->call, failure))
        return;
    const json_t *parked = json_object_get(record, "value");
    struct elicited asked = {json_get_text(parked, "session"), json_get_text(parked, "prompt"),
                             json_get_flag(parked, "by_page", false)};
    const json_t *answer = json_object_get(json_object_get(rpc->params, "inputResponses"), asked.prompt);
    json_object_set(rpc->call.notes, "watch", json_object_get(parked, "watch"));
    if (answer)
        elicitation_deliver(rpc, asked, answer, go_on);
    else
        go_on(rpc, ASKING_AGAIN, NULL);
}

void parking_resume(struct rpc *rpc)
{
    const struct tool_user *user = rpc->call.user;
    const char *state = json_get_text(rpc->params, "requestState");
    if (!state || !schema_is_id(state)) {
        refuse_state(rpc);
        return;
    }
    char *key = key_of(rpc, state);
    records_delete(user->gateway->bus, (struct record_id){KIND, user->caller.user, key}, on_unparked, rpc);
    free(key);
}
