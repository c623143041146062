/* Failures in E2B's two shapes, and other small things that every handler needs. */
#include "gateway/doors/e2b/e2b.h"

#include "gateway/doors/e2b/connect.h"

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

json_t *e2b_message(const char *type, const char *session)
{
    return json_pack("{ss ss}", "type", type, "session", session);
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

void e2b_on_empty_object(void *context, json_t *result, const struct failure *failure)
{
    if (failure)
        http_fail(context, failure);
    else
        http_reply_json(context, 200, json_object());
}

const char *e2b_label(const json_t *session, const char *name)
{
    return json_get_text(json_object_get(session, "labels"), name);
}

json_t *e2b_begin_stream(struct http_request *request)
{
    struct failure failure;
    http_begin(request, 200, CONNECT_MEDIA_TYPE, -1);
    json_t *body = connect_parse_request(request->body.data, request->body.size, &failure);
    if (!body)
        e2b_end_stream(request, e2b_rpc_error(&failure));
    return body;
}

uint64_t e2b_timeout_ms(const struct http_request *request)
{
    const char *text = http_header(request, "connect-timeout-ms");
    uint64_t timeout_ms = text ? strtoull(text, NULL, 10) : 0;
    return timeout_ms < INT64_MAX ? timeout_ms : 0;
}

static bool send_frame(struct http_request *request, enum connect_flag flag, json_t *message)
{
    struct buffer out = {0};
    connect_append_frame(&out, flag, message);
    bool has_room = http_write(request, out.data, out.size);
    buffer_free(&out);
    json_decref(message);
    return has_room;
}

bool e2b_send_message(struct http_request *request, json_t *message)
{
    return send_frame(request, CONNECT_MESSAGE, message);
}

void e2b_end_stream(struct http_request *request, json_t *error)
{
    send_frame(request, CONNECT_END_OF_STREAM, json_pack("{so*}", "error", error));
    http_end(request);
}
