/* The Model Context Protocol at /mcp: who may come in, whether a body is JSON-RPC, and which era it is of. */
#include "gateway/doors/door.h"

#include <stdlib.h>
#include <string.h>

#include "gateway/doors/mcp/calls.h"
#include "gateway/doors/mcp/legacy.h"
#include "gateway/doors/mcp/methods.h"
#include "gateway/doors/mcp/modern.h"
#include "kernelgate/long_numbers.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

enum {
    MAX_BATCH = 50
};

static void authenticate(struct http_request *request)
{
    struct failure failure;
    if (guard_check_origin(request, &failure))
        http_fail(request, &failure);
    else
        guard_header(request);
}

static void refuse(struct http_request *request, const struct failure *failure)
{
    if (failure->code == FAILURE_UNAUTHORIZED)
        http_set_header(request, "WWW-Authenticate", "Bearer");
    http_reply_json(request, failure_http_status(failure->code),
                    mcp_error(NULL, RPC_SERVER_ERROR, failure_to_json(failure), failure->message));
}

static bool is_message(const json_t *message)
{
    const json_t *id = json_object_get(message, "id"), *params = json_object_get(message, "params");
    if (!text_equal(json_get_text(message, "jsonrpc"), "2.0") ||
        (id && !json_is_string(id) && !json_is_integer(id)))
        return false;
    if (json_object_get(message, "method"))
        return json_get_text(message, "method") &&
               (!params || json_is_null(params) || json_is_object(params));
    return id && (json_object_get(message, "result") || json_object_get(message, "error"));
}

static bool is_message_or_batch(const json_t *body)
{
    size_t count = json_array_size(body), good = 0;
    while (good < count && is_message(json_array_get(body, good)))
        good++;
    return is_message(body) || (count > 0 && count <= MAX_BATCH && good == count);
}

static int parse(struct http_request *request, struct failure *failure)
{
    request->json = json_parse(request->body.data, request->body.size, failure);
    if (!request->json)
        request->json = long_numbers_parse_answer(request->body.data, request->body.size, "content");
    buffer_free(&request->body);
    return request->json ? 0 : failure->code;
}

static const char *choose_session(struct mcp_post *post)
{
    const char *in_address = http_query(post->http, "session");
    const char *in_header = http_header(post->http, "kernelgate-session");
    if (post->user.caller.session[0])
        return post->user.caller.session;
    if (in_address)
        return in_address;
    if (!in_header || !in_header[0])
        return settings_text(post->door->gateway->settings, "mcp.default_session");
    if (schema_is_id(in_header))
        return in_header;
    /* A host fills the header with its own id for the conversation, whose form its user cannot choose. */
    crypto_sha256_hex(in_header, strlen(in_header), post->derived_session);
    return post->derived_session;
}

static void on_parsed(struct http_request *request, struct failure *failure)
{
    struct mcp_post *post = post_new(request, json_incref(request->json));
    post->user.default_session = choose_session(post);
    const char *tools = http_query(request, "tools");
    post->user.core = text_equal(tools, "core");
    if (!post->body)
        post_refuse(post, 400, RPC_PARSE_ERROR, NULL, failure->message);
    else if (!is_message_or_batch(post->body))
        post_refuse(post, 400, RPC_INVALID_REQUEST, NULL,
                    "The body must be a JSON-RPC 2.0 message, or a batch of up to 50. An id is a string "
                    "or an integer, and params is an object.");
    else if (!schema_is_id(post->user.default_session))
        post_refuse(post, 400, RPC_INVALID_REQUEST, NULL,
                    "The address's `session` must be 1 to 64 letters, digits, _ or -.");
    else if (tools && !mcp_is_tool_set(tools))
        post_refuse(post, 400, RPC_INVALID_REQUEST, NULL, "The address's `tools` must be core or all.");
    else if (!modern_wants(post))
        legacy_admit(post);
    else if (modern_admit(post))
        methods_start(post);
}

static void post(struct http_request *request)
{
    http_parse_body(request, parse, on_parsed);
}

static void refuse_method(struct http_request *request)
{
    http_set_header(request, "Allow", "POST");
    http_reply_json(request, 405, mcp_error(NULL, RPC_SERVER_ERROR, NULL, "Send MCP messages with POST."));
}

static void end_session(struct http_request *request)
{
    if (http_header(request, "mcp-session-id"))
        legacy_end_session(request);
    else
        refuse_method(request);
}

static int open_door(struct gateway *gateway, void **state, struct failure *failure)
{
    if (!schema_is_id(settings_text(gateway->settings, "mcp.default_session")))
        return failure_set(failure, FAILURE_BAD_REQUEST,
                           "mcp.default_session must be 1 to 64 letters, digits, _ or -.");
    struct mcp_door *door = *state = memory_new(sizeof *door);
    door->gateway = gateway;
    legacy_listen(door);
    return 0;
}

static void stop_door(void *state)
{
    calls_stop(state);
}

static const struct route routes[] = {
    {"POST", "/mcp", post, .allows_delegated = true},
    {"DELETE", "/mcp", end_session, .allows_delegated = true},
    {"*", "/mcp", refuse_method, .allows_delegated = true},
    {0},
};

const struct door mcp_door = {"mcp", routes, authenticate, refuse, open_door, stop_door, free};
