#include "gateway/doors/mcp/rpc.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "kernelgate/memory.h"

enum {
    KEEP_ALIVE_MS = 15000
};

json_t *rpc_server_info(void)
{
    return json_pack("{ss ss}", "name", "kernelgate", "version", KERNELGATE_VERSION);
}

struct mcp_post *post_new(struct http_request *http, json_t *body)
{
    struct mcp_post *post = memory_new(sizeof *post);
    *post = (struct mcp_post){
        .door = http->shared_state,
        .http = http,
        .user = {http->gateway, *http->caller, http_base_url(http)},
        .body = body,
        .open_count = 1,
        .status = 200,
        .replies = json_array(),
    };
    return post;
}

static void write_event(struct mcp_post *post, const json_t *message)
{
    struct buffer line = {0};
    json_append(&line, message);
    http_write_event(post->http, NULL, "message", line.data, line.size);
    buffer_free(&line);
}

bool post_can_stream(const struct mcp_post *post)
{
    return http_header_lists(post->http, "accept", "text/event-stream");
}

bool post_stream(struct mcp_post *post)
{
    if (http_has_begun(post->http))
        return true;
    if (!post_can_stream(post))
        return false;
    http_begin(post->http, 200, "text/event-stream", -1);
    http_keep_alive(post->http, KEEP_ALIVE_MS, ":\n\n");
    size_t index;
    json_t *reply;
    json_array_foreach(post->replies, index, reply) write_event(post, reply);
    json_array_clear(post->replies);
    return true;
}

void post_release(struct mcp_post *post)
{
    if (--post->open_count > 0)
        return;
    json_t *first = json_array_get(post->replies, 0);
    /* A cancelled request gets no response, and the way to say so is a stream that ends without one. */
    if (http_has_begun(post->http) || (!first && post->had_request && post_stream(post)))
        http_end(post->http);
    else if (!first)
        http_reply(post->http, 202, NULL, NULL, 0);
    else if (json_is_array(post->body) && post->status == 200)
        http_reply_json(post->http, 200, json_incref(post->replies));
    else
        http_reply_json(post->http, post->status, json_incref(first));
    json_decref(post->replies);
    json_decref(post->body);
    json_decref(post->elicitation);
    json_decref(post->user.allowed_tools);
    free(post);
}

static json_t *id_of(const json_t *message)
{
    json_t *id = json_object_get(message, "id");
    return json_is_string(id) || json_is_integer(id) ? id : NULL;
}

void post_refuse(struct mcp_post *post, int status, int code, json_t *data, const char *message)
{
    post->status = status;
    json_array_append_new(post->replies, mcp_error(id_of(post->body), code, data, message));
    post_release(post);
}

struct rpc *rpc_new(struct mcp_post *post, json_t *message)
{
    struct rpc *rpc = memory_new(sizeof *rpc);
    *rpc = (struct rpc){post, message, id_of(message), json_get_text(message, "method"),
                        json_object_get(message, "params")};
    post->open_count++;
    post->had_request |= rpc->id && rpc->method;
    return rpc;
}

void rpc_drop(struct rpc *rpc)
{
    post_release(rpc->post);
    free(rpc);
}

/* Takes `response`. */
static void respond(struct rpc *rpc, json_t *response)
{
    if (http_has_begun(rpc->post->http))
        write_event(rpc->post, response);
    else
        json_array_append(rpc->post->replies, response);
    json_decref(response);
    rpc_drop(rpc);
}

void rpc_reply(struct rpc *rpc, json_t *result)
{
    if (rpc->post->revision == MCP_MODERN)
        json_object_update_missing_new(result, json_pack("{ss s{so}}", "resultType", "complete", "_meta",
                                                         MCP_META("serverInfo"), rpc_server_info()));
    respond(rpc, json_pack("{ss sO so}", "jsonrpc", "2.0", "id", rpc->id, "result", result));
}

void rpc_reply_uncached(struct rpc *rpc, json_t *result)
{
    if (rpc->post->revision == MCP_MODERN)
        json_object_update_new(result, json_pack("{si ss}", "ttlMs", 0, "cacheScope", "private"));
    rpc_reply(rpc, result);
}

void rpc_error(struct rpc *rpc, int code, json_t *data, const char *format, ...)
{
    char message[1400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    respond(rpc, mcp_error(rpc->id, code, data, message));
}

void rpc_fail(struct rpc *rpc, const struct failure *failure)
{
    rpc_error(rpc, failure_retryable(failure->code) ? RPC_INTERNAL_ERROR : RPC_INVALID_PARAMS,
              failure_to_json(failure), "%s", failure->message);
}

void rpc_send(struct rpc *rpc, const char *id, const char *method, json_t *params)
{
    json_t *message =
        json_pack("{ss ss* ss so*}", "jsonrpc", "2.0", "id", id, "method", method, "params", params);
    if (post_stream(rpc->post))
        write_event(rpc->post, message);
    json_decref(message);
}
