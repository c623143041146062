/* Jupyter Server's kernels API. */
#include <stdlib.h>

#include "gateway/doors/jupyter/jupyter.h"
#include "kernelgate/clock.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

#define API_VERSION "2.21.1" /* The Jupyter Server whose API this follows. */

static void refuse(struct http_request *request, const struct failure *failure)
{
    /* Jupyter has no 401, and its clients know only 403. */
    int status = failure->code == FAILURE_UNAUTHORIZED ? 403 : failure_http_status(failure->code);
    http_reply_json(
        request, status,
        json_pack("{ss ss}", "message", failure->message, "reason", failure_code_name(failure->code)));
}

static void authenticate(struct http_request *request)
{
    const char *token = http_query(request, "token");
    if (!token || !*token)
        token = guard_authorization(request, "token");
    if (token)
        guard_token(request, *token ? token : NULL);
    else
        guard_standard(request);
}

static void get_version(struct http_request *request)
{
    http_reply_json(request, 200, json_pack("{ss}", "version", API_VERSION));
}

static void get_unknown(struct http_request *request)
{
    http_refuse(request, FAILURE_NOT_FOUND,
                "Of Jupyter's API, kernelgate has kernelspecs, kernels and sessions.");
}

#define KERNEL_CHOICE FIELDS({"id", FIELD_ID}, {"name", FIELD_TEXT, .max = 256})
#define SESSION_BODY(is_new)                                                                                 \
    FIELDS({"path", FIELD_TEXT, .required = (is_new), .max = 4096},                                          \
           {"type", FIELD_TEXT, .required = (is_new), .max = 256}, {"name", FIELD_TEXT, .max = 4096},        \
           {"kernel", FIELD_OBJECT, .fields = KERNEL_CHOICE})

static const struct route routes[] = {
    {"GET", "/api", get_version, .authenticate = guard_public},
    {"GET", "/api/status", jupyter_get_status},
    {"GET", "/api/kernelspecs", jupyter_get_specs},
    {"GET", "/api/kernelspecs/{name}", jupyter_get_spec},
    {"GET", "/api/kernels", jupyter_get_kernels},
    {"POST", "/api/kernels", jupyter_post_kernel, BODY_JSON,
     .fields = FIELDS({"name", FIELD_TEXT, .max = 256}, {"kernel_id", FIELD_ID}, {"env", FIELD_OBJECT})},
    {"GET", "/api/kernels/{kernel}", jupyter_get_kernel},
    {"DELETE", "/api/kernels/{kernel}", jupyter_delete_kernel},
    {"POST", "/api/kernels/{kernel}/interrupt", jupyter_interrupt_kernel},
    {"POST", "/api/kernels/{kernel}/restart", jupyter_restart_kernel},
    {"GET", "/api/kernels/{kernel}/channels", jupyter_open_channels},
    {"GET", "/api/sessions", jupyter_get_sessions},
    {"POST", "/api/sessions", jupyter_post_session, BODY_JSON, .fields = SESSION_BODY(true),
     .scopes = SCOPE_EXECUTE},
    {"GET", "/api/sessions/{session}", jupyter_get_session},
    {"PATCH", "/api/sessions/{session}", jupyter_patch_session, BODY_JSON, .fields = SESSION_BODY(false),
     .scopes = SCOPE_EXECUTE},
    {"DELETE", "/api/sessions/{session}", jupyter_delete_session, .scopes = SCOPE_EXECUTE},
    {"*", "/api/{rest...}", get_unknown},
    {0},
};

static int open_door(struct gateway *gateway, void **state, struct failure *failure)
{
    struct jupyter *door = memory_new(sizeof(*door));
    *door = (struct jupyter){.started_at_ms = clock_unix_ms()};
    *state = door;
    return 0;
}

const struct door jupyter_door = {
    .name = "jupyter",
    .routes = routes,
    .authenticate = authenticate,
    .refuse = refuse,
    .open = open_door,
    .free = free,
};
