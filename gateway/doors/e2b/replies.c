/* Failures in E2B's two shapes, and other small things that every handler needs. */
#include "gateway/doors/e2b/e2b.h"

#include "kernelgate/clock.h"

/* The SDKs repeat a call on 503, which is right only if nothing happened; so an unknown outcome is 500. */
static int status_of(const struct failure *failure)
{
    return failure->code == FAILURE_UNAVAILABLE ? 500 : failure_http_status(failure->code);
}

static json_t *words_of(const struct failure *failure)
{
    char *text = text_format("%s%s%s", failure->message, *failure->hint ? " " : "", failure->hint);
    json_t *words = json_from_bytes(text, strlen(text));
    free(text);
    return words;
}

json_t *e2b_error(const struct failure *failure)
{
    return json_pack("{si so}", "code", status_of(failure), "message", words_of(failure));
}

json_t *e2b_rpc_error(const struct failure *failure)
{
    static const char *const codes[FAILURE_CODE_COUNT] = {
        [FAILURE_BAD_REQUEST] = "invalid_argument",   [FAILURE_UNAUTHORIZED] = "unauthenticated",
        [FAILURE_FORBIDDEN] = "permission_denied",    [FAILURE_NOT_FOUND] = "not_found",
        [FAILURE_CONFLICT] = "failed_precondition",   [FAILURE_TOO_LARGE] = "invalid_argument",
        [FAILURE_POLICY] = "permission_denied",       [FAILURE_RATE_LIMITED] = "resource_exhausted",
        [FAILURE_NO_CAPACITY] = "resource_exhausted", [FAILURE_UNAVAILABLE] = "unavailable",
    };
    return json_pack("{ss so}", "code", codes[failure->code], "message", words_of(failure));
}

void e2b_refuse(struct http_request *request, const struct failure *failure)
{
    http_reply_json(request, status_of(failure), e2b_error(failure));
}

void e2b_refuse_rpc(struct http_request *request, const struct failure *failure)
{
    http_reply_json(request, failure_http_status(failure->code), e2b_rpc_error(failure));
}

void e2b_reply_error(struct http_request *request, int status, const char *message)
{
    json_t *code =
        request->route->refuse == e2b_refuse_rpc ? json_string("unavailable") : json_integer(status);
    http_reply_json(request, status,
                    json_pack("{so so}", "code", code, "message", json_from_bytes(message, strlen(message))));
}

struct hub_call *e2b_ask(struct http_request *request, json_t *message, bus_callback *done, void *context)
{
    struct hub_call *call = hub_request(request->gateway->hub, request->caller, message, done, context);
    json_decref(message);
    return call;
}

void e2b_on_no_content(void *context, json_t *result, const struct failure *failure)
{
    if (failure)
        http_fail(context, failure);
    else
        http_reply(context, 204, NULL, NULL, 0);
}

json_t *e2b_time(int64_t unix_ms)
{
    char text[CLOCK_ISO_SIZE];
    clock_format_iso(unix_ms, text);
    return json_string(text);
}
