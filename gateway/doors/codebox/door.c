#include <string.h>

#include "gateway/doors/codebox/codebox.h"
#include "gateway/doors/sign_on.h"
#include "gateway/http/address.h"
#include "kernelgate/json.h"

static void authenticate(struct http_request *request)
{
    const char *user = settings_text(request->gateway->settings, "codebox.user");
    /* A proxy on this host makes every caller look local, so a forwarded request never counts as local. */
    bool proxied = http_header(request, "x-forwarded-for") || http_header(request, "forwarded") ||
                   http_header(request, "x-forwarded-proto") || http_header(request, "x-real-ip") ||
                   sign_on_header(request);
    if (user[0] == '\0' || proxied || !address_is_loopback(http_peer(request)) ||
        http_header(request, "authorization")) {
        guard_standard(request);
        return;
    }
    struct failure failure;
    struct caller caller = caller_make(user, "codebox", SCOPE_EXECUTE | SCOPE_WATCH);
    if (guard_check_origin(request, &failure) != 0)
        http_fail(request, &failure);
    else
        guard_admit(request, &caller);
}

void codebox_reply_detail(struct http_request *request, int status, const char *text)
{
    http_reply_json(request, status, json_pack("{so}", "detail", json_from_bytes(text, strlen(text))));
}

static void refuse(struct http_request *request, const struct failure *failure)
{
    enum failure_code code = failure->code;
    if (code == FAILURE_BAD_REQUEST || code == FAILURE_POLICY || code == FAILURE_TOO_LARGE)
        http_reply_json(request, 400,
                        json_pack("{ss so}", "status", "error", "message",
                                  json_from_bytes(failure->message, strlen(failure->message))));
    else
        codebox_reply_detail(request, failure_http_status(code), failure->message);
}

static int open_door(struct gateway *gateway, void **state, struct failure *failure)
{
    const char *user = settings_text(gateway->settings, "codebox.user");
    if (user[0] != '\0' && !schema_is_id(user))
        return failure_set(failure, FAILURE_BAD_REQUEST,
                           "codebox.user must be 1 to 64 letters, digits, _ or -.");
    if (user[0] != '\0' && !gateway->loopback)
        return failure_set(
            failure, FAILURE_BAD_REQUEST,
            "codebox.user is allowed only on a loopback address; listen on 127.0.0.1, or unset it.");
    return 0;
}

static const struct route routes[] = {
    {"POST", "/sessions", codebox_create_session, BODY_JSON, .fields = codebox_session_fields,
     .scopes = SCOPE_EXECUTE},
    {"DELETE", "/sessions/{session}", codebox_delete_session, .scopes = SCOPE_EXECUTE},
    {"POST", "/execute", codebox_execute, BODY_JSON, .fields = codebox_execute_fields,
     .scopes = SCOPE_EXECUTE},
    {"GET", "/execute/{request}/status", codebox_get_status, .scopes = SCOPE_EXECUTE | SCOPE_WATCH},
    {"GET", "/execute/{request}/results", codebox_get_results, .scopes = SCOPE_EXECUTE | SCOPE_WATCH},
    {0},
};

const struct door codebox_door = {
    .name = "codebox", .routes = routes, .authenticate = authenticate, .refuse = refuse, .open = open_door};
