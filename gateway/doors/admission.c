/* From a known caller to the route's handler: the limits, the scopes, the token's end and a JSON body. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "gateway/auth/auth.h"
#include "gateway/doors/door.h"
#include "gateway/http/dispatch.h"
#include "kernelgate/long_numbers.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

enum {
    MAX_TOKENLESS_BODY_BYTES = 65536
};

/* Lives as long as its request. */
struct admission {
    struct caller caller;
    struct auth_watch token;
    struct http_request *request;
};

static void on_token_end(struct auth_watch *token)
{
    struct http_request *request = CONTAINER_OF(token, struct admission, token)->request;
    /* The DELETE may be the one that revoked this token. Let it finish, so that it reports its success. */
    if (text_equal(request->method, "DELETE"))
        return;
    struct failure failure;
    failure_set(&failure, FAILURE_UNAUTHORIZED, "The token was revoked or has expired.");
    http_cut_off(request, &failure);
}

static void free_admission(void *arg)
{
    struct admission *admission = arg;
    auth_unwatch(&admission->token);
    free(admission);
}

void guard_begin(struct http_request *request)
{
    struct admission *admission = memory_new(sizeof *admission);
    admission->request = request;
    request->caller = &admission->caller;
    http_on_free(request, free_admission, admission);
}

/* May run in the pool, so it touches only the request's `body` and `json`. */
static int parse_json(struct http_request *request, struct failure *failure)
{
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    struct buffer *body = &request->body;
    /* Some editors start a file with this mark, and curl -d @file sends it along. */
    if (body->size >= 3 && memcmp(body->data, byte_order_mark, 3) == 0)
        buffer_consume(body, 3);
    request->json = body->size == 0 ? json_object() : json_parse(body->data, body->size, failure);
    if (!request->json && request->route->fields && schema_find(request->route->fields, "value_json") &&
        (request->json = long_numbers_parse_answer(body->data, body->size, NULL)))
        failure->code = FAILURE_NONE;
    if (!request->json)
        return failure->code;
    if (!json_is_object(request->json))
        return failure_set(failure, FAILURE_BAD_REQUEST, "The body must be a JSON object.");
    return request->route->fields ? schema_check(request->route->fields, request->json, failure) : 0;
}

static void handle_or_refuse(struct http_request *request, struct failure *failure)
{
    if (!request->json && http_header(request, "content-encoding"))
        failure_hint(failure, "Send the JSON uncompressed, with no Content-Encoding.");
    if (failure->code != FAILURE_NONE)
        http_fail(request, failure);
    else
        request->route->handle(request);
}

static void handle_json(struct http_request *request)
{
    http_parse_body(request, parse_json, handle_or_refuse);
}

static size_t body_limit(const struct http_request *request)
{
    const struct route *route = request->route;
    if (route->max_body_bytes != 0)
        return route->max_body_bytes;
    if (request->caller->user[0] == '\0')
        return MAX_TOKENLESS_BODY_BYTES;
    return route->body == BODY_STREAM ? SIZE_MAX : REQUEST_MAX_BYTES;
}

/* A full gateway still serves public routes, admins, and requests that would make room. */
static bool needs_seat(const struct http_request *request)
{
    return request->caller->user[0] != '\0' && !(request->caller->scopes & SCOPE_ADMIN) &&
           !request->route->frees_room && !text_equal(request->method, "DELETE");
}

static int check_admission(struct http_request *request, struct failure *failure)
{
    const struct caller *caller = request->caller;
    if (caller->delegated && !request->route->allows_delegated)
        return failure_set(failure, FAILURE_FORBIDDEN,
                           "This token was delegated to a sub-agent and works only at /mcp.");
    if (http_find_seat(request, caller->user, needs_seat(request), failure) != 0 ||
        auth_spend(request->gateway, caller, failure) != 0 || http_check_coding(request, failure) != 0)
        return failure->code;
    return access_require(caller, request->route->scopes, caller->session, failure);
}

void guard_admit(struct http_request *request, const struct caller *caller)
{
    const struct route *route = request->route;
    struct failure failure;
    assert(route);
    *request->caller = *caller;
    if (http_is_gone(request)) {
        http_abort(request);
    } else if (check_admission(request, &failure) != 0) {
        http_fail(request, &failure);
    } else {
        struct admission *admission = CONTAINER_OF(request->caller, struct admission, caller);
        auth_watch(request->gateway, &admission->token, request->caller, on_token_end);
        http_serve(request, route->body == BODY_JSON ? handle_json : route->handle,
                   route->body == BODY_STREAM, body_limit(request));
    }
}
