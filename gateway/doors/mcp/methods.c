#include "gateway/doors/mcp/methods.h"

#include <string.h>

#include "gateway/doors/mcp/calls.h"
#include "gateway/doors/mcp/legacy.h"
#include "gateway/doors/mcp/modern.h"
#include "gateway/doors/mcp/resources.h"
#include "gateway/toolbox/delegation.h"
#include "kernelgate/memory.h"

const char mcp_instructions[] =
    "execute_code runs Python in a sandboxed session that keeps its variables and files between calls, so "
    "build on earlier cells instead of repeating them. Code can ask the person with input() or ask_user(). "
    "When a result's status is queued, running or waiting, give the person any link in it and call wait; "
    "never send the same code again. Every error has a code, says whether to retry, and says what to do "
    "next.";

enum era {
    LEGACY = 1,
    MODERN = 2,
};

static void ping(struct rpc *rpc)
{
    rpc_reply(rpc, json_object());
}

static const struct method {
    const char *name;
    unsigned eras;
    void (*serve)(struct rpc *rpc);
    bool notification;
} methods[] = {
    {"initialize", LEGACY, legacy_initialize},
    {"ping", LEGACY, ping},
    {"notifications/cancelled", LEGACY, legacy_cancel, .notification = true},
    {"server/discover", MODERN, modern_discover},
    {"tools/list", LEGACY | MODERN, calls_list},
    {"tools/call", LEGACY | MODERN, calls_start},
    {"resources/list", LEGACY | MODERN, resources_list},
    {"resources/templates/list", LEGACY | MODERN, resources_list_templates},
    {"resources/read", LEGACY | MODERN, resources_read},
};

static void serve(struct rpc *rpc)
{
    enum era era = rpc->post->revision == MCP_MODERN ? MODERN : LEGACY;
    for (size_t i = 0; rpc->method && i < COUNT_OF(methods); i++) {
        const struct method *method = &methods[i];
        if (strcmp(method->name, rpc->method) == 0 && (method->eras & era) &&
            method->notification == !rpc->id) {
            method->serve(rpc);
            return;
        }
    }
    if (!rpc->method && era == LEGACY) {
        legacy_take_response(rpc);
    } else if (!rpc->method || !rpc->id) {
        rpc_drop(rpc);
    } else {
        /* To a legacy client, 404 would mean that its session is gone. */
        rpc->post->status = era == MODERN ? 404 : 200;
        rpc_error(rpc, RPC_METHOD_NOT_FOUND, NULL, "Method not found: %.100s", rpc->method);
    }
}

static void serve_all(struct mcp_post *post)
{
    size_t index;
    json_t *message;
    http_on_gone(post->http, calls_on_client_gone, post);
    if (json_is_object(post->body))
        serve(rpc_new(post, post->body));
    json_array_foreach(post->body, index, message) serve(rpc_new(post, message));
    post_release(post);
}

static void on_delegation_found(void *context, json_t *record, const struct failure *failure)
{
    struct mcp_post *post = context;
    if (failure && failure->code == FAILURE_NOT_FOUND) {
        post_refuse(post, 403, RPC_SERVER_ERROR, NULL, "This delegation has ended.");
    } else if (failure) {
        post_refuse(post, failure_http_status(failure->code), RPC_INTERNAL_ERROR, failure_to_json(failure),
                    failure->message);
    } else {
        post->user.allowed_tools =
            json_incref(json_object_get(json_object_get(record, "value"), "allowed_tools"));
        serve_all(post);
    }
}

void methods_start(struct mcp_post *post)
{
    if (post->user.caller.delegated)
        delegation_load(post->door->gateway, &post->user.caller, on_delegation_found, post);
    else
        serve_all(post);
}
