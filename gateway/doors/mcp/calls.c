#include "gateway/doors/mcp/calls.h"

#include <stdlib.h>
#include <string.h>

#include "gateway/doors/mcp/elicitation.h"
#include "gateway/doors/mcp/legacy.h"
#include "gateway/doors/mcp/parking.h"
#include "gateway/toolbox/catalog.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

/* The official Python client fails on a server-sent event of over 1 MiB. */
enum {
    MAX_STREAMED_BYTES = 1000000
};

static struct rpc *rpc_of(const struct tool_call *call)
{
    return CONTAINER_OF(call, struct rpc, call);
}

static void on_listed(void *context, json_t *listing, const struct failure *failure)
{
    struct rpc *rpc = context;
    size_t index;
    json_t *tool;
    if (failure) {
        rpc_fail(rpc, failure);
        return;
    }
    if (rpc->post->revision < MCP_2025_06) {
        json_array_foreach(json_object_get(listing, "tools"), index, tool)
        {
            json_object_set(json_object_get(tool, "annotations"), "title", json_object_get(tool, "title"));
            json_object_del(tool, "title");
            json_object_del(tool, "outputSchema");
        }
    }
    rpc_reply_uncached(rpc, json_incref(listing));
}

void calls_list(struct rpc *rpc)
{
    catalog_list(&rpc->post->user, on_listed, rpc);
}

static void unregister(struct rpc *rpc)
{
    LIST_REMOVE(rpc, in_door);
    LIST_REMOVE(rpc, in_post);
    json_decref(rpc->call.arguments);
    json_decref(rpc->call.notes);
}

void calls_refuse(struct rpc *rpc, const char *message)
{
    struct failure failure;
    failure_set(&failure, FAILURE_BAD_REQUEST, "%s", message);
    unregister(rpc);
    rpc_fail(rpc, &failure);
}

/*
 * Removes what older clients cannot read. The core tools do without it too: a link ends some frameworks'
 * runs, and others show the model the output three times over. Nothing is lost, since the text item says the
 * same.
 */
static void remove_newer_parts(json_t *result)
{
    json_t *content = json_object_get(result, "content");
    json_object_del(result, "structuredContent");
    for (size_t i = json_array_size(content); i-- > 0;)
        if (text_equal(json_get_text(json_array_get(content, i), "type"), "resource_link"))
            json_array_remove(content, i);
}

static void fit_into_event(const struct tool_user *user, json_t *result)
{
    json_t *content = json_object_get(result, "content"), *first = json_array_get(content, 0);
    size_t size = json_text_size(result), removed = 0;
    for (size_t i = json_array_size(content); size > MAX_STREAMED_BYTES && i-- > 1;) {
        if (text_equal(json_get_text(json_array_get(content, i), "type"), "image")) {
            size -= json_text_size(json_array_get(content, i));
            json_array_remove(content, i);
            removed++;
        }
    }
    if (removed)
        json_object_set_new(first, "text",
                            json_sprintf("%s\n%zu images were too large to send with this result. %s",
                                         json_get_text(first, "text"), removed,
                                         user->core ? "Show them smaller, or one to a cell."
                                                    : "Save one to a file and call read_file to see it."));
}

static void finish(struct tool_call *call, json_t *result)
{
    struct rpc *rpc = rpc_of(call);
    bool abandoned = call->cancelled && !call->stop_work;
    unregister(rpc);
    if (result && (rpc->post->revision < MCP_2025_06 || call->user->core))
        remove_newer_parts(result);
    if (result && http_has_begun(rpc->post->http))
        fit_into_event(call->user, result);
    if (result)
        rpc_reply(rpc, result);
    else if (abandoned)
        rpc_error(rpc, RPC_INTERNAL_ERROR, NULL, "The gateway is stopping. Any code that was sent runs on.");
    else
        rpc_drop(rpc);
}

static void progress(struct tool_call *call, const char *message)
{
    struct rpc *rpc = rpc_of(call);
    json_t *token = mcp_meta(rpc->message, "progressToken");
    if (json_is_string(token) || json_is_integer(token))
        rpc_send(rpc, NULL, "notifications/progress",
                 json_pack("{sO si so*}", "progressToken", token, "progress", ++rpc->progress, "message",
                           message ? json_from_bytes(message, strlen(message)) : NULL));
    else if (!message)
        post_stream(rpc->post); /* A stream's keep-alives stop proxies dropping a silent call. */
}

static bool can_ask(const struct tool_call *call, const json_t *prompt)
{
    const struct mcp_post *post = rpc_of(call)->post;
    return elicitation_is_possible(post, prompt) && (post->revision == MCP_MODERN || post_can_stream(post));
}

static void tools_changed(struct tool_call *call)
{
    rpc_send(rpc_of(call), NULL, "notifications/tools/list_changed", NULL);
}

static const struct tool_host legacy_host = {finish,     progress,        can_ask,
                                             legacy_ask, legacy_withdraw, .tools_changed = tools_changed};
static const struct tool_host modern_host = {finish, progress, can_ask, .park = parking_park};

static void refuse_unknown(struct tool_call *call)
{
    char *message = text_format("Unknown tool: %.100s. tools/list gives those that exist.", call->name);
    calls_refuse(rpc_of(call), message);
    free(message);
}

void calls_start(struct rpc *rpc)
{
    struct mcp_post *post = rpc->post;
    const char *name = json_get_text(rpc->params, "name");
    const json_t *arguments = json_object_get(rpc->params, "arguments");
    bool modern = post->revision == MCP_MODERN;
    if (!name || (arguments && !json_is_null(arguments) && !json_is_object(arguments))) {
        rpc_error(rpc, RPC_INVALID_PARAMS, NULL,
                  "tools/call needs `name`, and `arguments` must be an object.");
        return;
    }
    /* A copy, since tools fill in defaults, and a repeat is recognised by the arguments as they were sent. */
    rpc->call = (struct tool_call){&post->user, modern ? &modern_host : &legacy_host, name,
                                   json_is_object(arguments) ? json_deep_copy(arguments) : json_object(),
                                   json_object()};
    LIST_INSERT_HEAD(&post->door->calls, rpc, in_door);
    LIST_INSERT_HEAD(&post->calls, rpc, in_post);
    if (modern && parking_is_repeat(rpc))
        parking_resume(rpc);
    else
        catalog_call(&rpc->call, refuse_unknown);
}

/* In the legacy era a call outlives its connection, and only notifications/cancelled stops it. */
void calls_on_client_gone(void *context)
{
    struct mcp_post *post = context;
    struct rpc *only = LIST_FIRST(&post->calls);
    if (only && post->revision == MCP_MODERN)
        tool_cancel(&only->call, !post->door->gateway->stopping);
}

void calls_stop(struct mcp_door *door)
{
    for (struct rpc *rpc = LIST_FIRST(&door->calls), *next; rpc; rpc = next) {
        next = LIST_NEXT(rpc, in_door);
        tool_cancel(&rpc->call, false);
    }
}
