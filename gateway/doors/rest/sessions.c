/* The routes that are one call to the hub. */
#include "gateway/doors/replies.h"
#include "gateway/doors/rest/rest.h"
#include "gateway/hub/hub.h"
#include "kernelgate/json.h"
#include "kernelgate/text.h"
#include "kernelgate/user_name.h"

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
    {"workspace", FIELD_ID, "The workspace that is its working folder, if it has one."},
    {"environment", FIELD_ID, "The environment that it runs in."},
    {"labels", FIELD_OBJECT, "The notes given when it was made."},
    {0},
};
/* clang-format on */

json_t *rest_as_request(struct http_request *request, const char *type)
{
    const char *session = http_param(request, "session");
    json_object_set_new(request->json, "type", json_string(type));
    if (session)
        json_object_set_new(request->json, "session", json_string(session));
    return request->json;
}

void rest_forward(struct http_request *request)
{
    const struct request_type *type = request->route->data;
    hub_request(request->gateway->hub, request->caller, rest_as_request(request, type->name), door_reply,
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
    if (failure) {
        http_fail(request, failure);
        return;
    }
    request->data = json_incref(created);
    hub_get_session(request->gateway->hub, request->caller, json_get_text(created, "session"), on_described,
                    request);
}

void rest_create_session(struct http_request *request)
{
    hub_request(request->gateway->hub, request->caller, rest_as_request(request, "create"), on_created,
                request);
}

/* The caller, or an admin acting as the user whom the query names. False if the request has been refused. */
static bool find_owner(struct http_request *request, struct caller *owner)
{
    const char *user = http_query(request, "user");
    struct failure failure;
    *owner = *request->caller;
    if (user && user_name_read(user, owner->user, &failure) != 0) {
        http_fail(request, &failure);
        return false;
    }
    if (text_equal(owner->user, request->caller->user))
        return true;
    if (access_require(request->caller, SCOPE_ADMIN, NULL, &failure) != 0) {
        http_fail(request, &failure);
        return false;
    }
    owner->scopes |= SCOPE_EXECUTE;
    return true;
}

/* Replies, and leaves a record in the audit if the sessions were another user's. */
static void reply_audited(void *context, json_t *result, const struct failure *failure)
{
    struct http_request *request = context;
    char owner[ID_SIZE];
    if (!failure && user_name_parse(http_query(request, "user"), owner) &&
        !text_equal(owner, request->caller->user)) {
        const char *action = text_equal(request->method, "DELETE") ? "close_session" : "list_sessions";
        hub_audit(request->gateway->hub, request->caller, action,
                  json_pack("{ss ss*}", "owner", owner, "session", http_param(request, "session")));
    }
    door_reply(request, result, failure);
}

void rest_list_sessions(struct http_request *request)
{
    struct caller owner;
    int limit = door_page_limit(request);
    if (limit > 0 && find_owner(request, &owner))
        hub_list_sessions(request->gateway->hub, &owner, http_query(request, "after"), limit, reply_audited,
                          request);
}

void rest_get_session(struct http_request *request)
{
    struct caller owner;
    if (find_owner(request, &owner))
        hub_get_session(request->gateway->hub, &owner, http_param(request, "session"), reply_audited,
                        request);
}

void rest_delete_session(struct http_request *request)
{
    struct caller owner;
    if (!find_owner(request, &owner))
        return;
    json_t *close = json_pack("{ss ss}", "type", "close", "session", http_param(request, "session"));
    hub_request(request->gateway->hub, &owner, close, reply_audited, request);
    json_decref(close);
}

void rest_list_prompts(struct http_request *request)
{
    hub_list_prompts(request->gateway->hub, request->caller, door_reply, request);
}
