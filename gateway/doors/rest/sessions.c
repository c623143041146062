/* The routes that are one call to the hub. */
#include "gateway/doors/rest/rest.h"
#include "gateway/http/relay.h"
#include "gateway/hub/hub.h"
#include "kernelgate/json.h"

/* clang-format off */
const struct field rest_session_fields[] = {
    SESSION_FIELD,
    {"incarnation", FIELD_TEXT, "Tells this session from an earlier one of the same name.", .required = true},
    {"state", FIELD_TEXT, "starting, ready, paused, lost or closed.", .required = true},
    {"seq", FIELD_INTEGER, "The number of its last event.", .required = true},
    {"worker", FIELD_TEXT, "The worker that holds it.", .required = true, .nullable = true},
    {"created", FIELD_FLAG, "After a POST: false if the session was there already."},
    {"created_at", FIELD_INTEGER, "When it was made, in Unix milliseconds."},
    {"running", FIELD_INTEGER, "How many executions are open."},
    {"waiting", FIELD_INTEGER, "How many prompts are open."},
    {"limits", FIELD_OBJECT, "The limits in force."},
    {"sandbox", FIELD_TEXT, "The sandbox's tier.", .nullable = true},
    {"labels", FIELD_OBJECT, "The notes given when it was made."},
    {0},
};
/* clang-format on */

json_t *rest_as_request(struct http_request *request, const char *type)
{
    const char *session = http_param(request, "session");
    json_object_set_new(request->json, "type", json_string(type));
    if (session != NULL)
        json_object_set_new(request->json, "session", json_string(session));
    return request->json;
}

void rest_forward(struct http_request *request)
{
    const struct request_type *type = request->route->data;
    hub_request(request->gateway->hub, &request->caller, rest_as_request(request, type->name), relay_reply,
                request);
}

static void on_described(void *context, json_t *description, const struct failure *failure)
{
    struct http_request *request = context;
    json_t *created = request->data;
    /* The session was made, whatever has become of it or of Redis since. */
    json_object_update_missing(created, description);
    json_object_update_missing_new(created, json_pack("{ss si}", "state", "starting", "seq", 0));
    http_set_header(request, "Location", "%s/v1/sessions/%s", http_base_url(request),
                    json_get_text(created, "session"));
    http_reply_json(request, json_get_flag(created, "created", true) ? 201 : 200, created);
}

static void on_created(void *context, json_t *created, const struct failure *failure)
{
    struct http_request *request = context;
    if (failure != NULL) {
        http_fail(request, failure);
        return;
    }
    request->data = json_incref(created);
    hub_get_session(request->gateway->hub, &request->caller, json_get_text(created, "session"), on_described,
                    request);
}

void rest_create_session(struct http_request *request)
{
    hub_request(request->gateway->hub, &request->caller, rest_as_request(request, "create"), on_created,
                request);
}

void rest_list_sessions(struct http_request *request)
{
    int limit = relay_page_limit(request);
    if (limit > 0)
        hub_list_sessions(request->gateway->hub, &request->caller, http_query(request, "after"), limit,
                          relay_reply, request);
}

void rest_get_session(struct http_request *request)
{
    hub_get_session(request->gateway->hub, &request->caller, http_param(request, "session"), relay_reply,
                    request);
}

void rest_delete_session(struct http_request *request)
{
    json_t *close = json_pack("{ss ss}", "type", "close", "session", http_param(request, "session"));
    hub_request(request->gateway->hub, &request->caller, close, relay_reply, request);
    json_decref(close);
}

void rest_list_prompts(struct http_request *request)
{
    hub_list_prompts(request->gateway->hub, &request->caller, relay_reply, request);
}
