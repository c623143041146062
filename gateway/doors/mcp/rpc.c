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

struct exchange *exchange_new(struct http_request *http, json_t *body)
{
    struct exchange *exchange = memory_new(sizeof *exchange);
    *exchange = (struct exchange){
        .door = http->door_state,
        .http = http,
        .user = {http->gateway, http->caller, http_base_url(http)},
        .body = body,
        .open_count = 1,
        .status = 200,
        .replies = json_array(),
    };
    return exchange;
}

static void write_event(struct exchange *exchange, const json_t *message)
{
    struct buffer line = {0};
    json_append(&line, message);
    http_write_event(exchange->http, NULL, "message", line.data, line.size);
    buffer_free(&line);
}

bool exchange_can_stream(const struct exchange *exchange)
{
    return http_header_lists(exchange->http, "accept", "text/event-stream");
}

bool exchange_stream(struct exchange *exchange)
{
    if (http_has_begun(exchange->http))
        return true;
    if (!exchange_can_stream(exchange))
        return false;
    http_begin(exchange->http, 200, "text/event-stream", -1);
    http_keep_alive(exchange->http, KEEP_ALIVE_MS, ":\n\n");
    size_t index;
    json_t *reply;
    json_array_foreach(exchange->replies, index, reply) write_event(exchange, reply);
    json_array_clear(exchange->replies);
    return true;
}

void exchange_release(struct exchange *exchange)
{
    if (--exchange->open_count > 0)
        return;
    json_t *first = json_array_get(exchange->replies, 0);
    /* A cancelled request gets no response, and the way to say so is a stream that ends without one. */
    if (http_has_begun(exchange->http) || (!first && exchange->had_request && exchange_stream(exchange)))
        http_end(exchange->http);
    else if (!first)
        http_reply(exchange->http, 202, NULL, NULL, 0);
    else if (json_is_array(exchange->body) && exchange->status == 200)
        http_reply_json(exchange->http, 200, json_incref(exchange->replies));
    else
        http_reply_json(exchange->http, exchange->status, json_incref(first));
    json_decref(exchange->replies);
    json_decref(exchange->body);
    json_decref(exchange->elicitation);
    json_decref(exchange->user.allowed_tools);
    free(exchange);
}

static json_t *id_of(const json_t *message)
{
    json_t *id = json_object_get(message, "id");
    return json_is_string(id) || json_is_integer(id) ? id : NULL;
}

void exchange_refuse(struct exchange *exchange, int status, int code, json_t *data, const char *message)
{
    exchange->status = status;
    json_array_append_new(exchange->replies, mcp_error(id_of(exchange->body), code, data, message));
    exchange_release(exchange);
}

struct rpc *rpc_new(struct exchange *exchange, json_t *message)
{
    struct rpc *rpc = memory_new(sizeof *rpc);
    *rpc = (struct rpc){exchange, message, id_of(message), json_get_text(message, "method"),
                        json_object_get(message, "params")};
    exchange->open_count++;
    exchange->had_request |= rpc->id && rpc->method;
    return rpc;
}

void rpc_drop(struct rpc *rpc)
{
    exchange_release(rpc->exchange);
    free(rpc);
}

/* Takes `response`. */
static void respond(struct rpc *rpc, json_t *response)
{
    if (http_has_begun(rpc->exchange->http))
        write_event(rpc->exchange, response);
    else
        json_array_append(rpc->exchange->replies, response);
    json_decref(response);
    rpc_drop(rpc);
}

void rpc_reply(struct rpc *rpc, json_t *result)
{
    if (rpc->exchange->revision == MCP_MODERN)
        json_object_update_missing_new(result, json_pack("{ss s{so}}", "resultType", "complete", "_meta",
                                                         MCP_META("serverInfo"), rpc_server_info()));
    respond(rpc, json_pack("{ss sO so}", "jsonrpc", "2.0", "id", rpc->id, "result", result));
}

void rpc_reply_uncached(struct rpc *rpc, json_t *result)
{
    if (rpc->exchange->revision == MCP_MODERN)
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
    if (exchange_stream(rpc->exchange))
        write_event(rpc->exchange, message);
    json_decref(message);
}
