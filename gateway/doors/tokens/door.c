/* /v1/tokens, and /v1/me. */
#include "gateway/doors/door.h"

#include "gateway/auth/auth.h"
#include "gateway/doors/replies.h"
#include "gateway/hub/hub.h"
#include "kernelgate/json.h"
#include "kernelgate/user_name.h"

/* clang-format off */
#define GRANT_FIELDS \
    {"user", FIELD_TEXT, "Whose token it is.", .required = true}, \
    {"scopes", FIELD_LIST, "What it may do.", .required = true, .item = ITEM(.type = FIELD_TEXT)}, \
    {"approval", FIELD_FLAG, "Whether all that it runs waits for approval.", .required = true}, \
    {"session", FIELD_ID, "The one session that it is tied to."}, \
    {"incarnation", FIELD_TEXT, "Which session of that name, if one existed when the token was made."}, \
    {"workspace_access", FIELD_FLAG, "Whether it may use that session's workspace."}, \
    {"expires_at", FIELD_INTEGER, "When it ends, in Unix milliseconds."}
#define TOKEN_FIELDS \
    {"id", FIELD_ID, "Names it in listings, the audit and DELETE.", .required = true}, \
    GRANT_FIELDS, \
    {"made_by", FIELD_ID, "The id of the token that made it."}, \
    {"created_at", FIELD_INTEGER, "When it was made, in Unix milliseconds."}, \
    {"label", FIELD_TEXT, "The note that it was made with."}
/* clang-format on */

static void on_created(void *request, json_t *token, const struct failure *failure)
{
    if (failure)
        http_fail(request, failure);
    else
        http_reply_json(request, 201, json_incref(token));
}

/* A token for a session that does not exist yet goes by the name alone. */
static void on_session_found(void *context, json_t *session, const struct failure *failure)
{
    struct http_request *request = context;
    if (failure && failure->code != FAILURE_NOT_FOUND) {
        http_fail(request, failure);
        return;
    }
    /* An agent closes its session and makes it again, so by default a token that can do that keeps to the
     * name. */
    bool can_create = json_array_has_text(json_object_get(request->json, "scopes"), "execute");
    if (session && !json_get_flag(request->json, "later_sessions", can_create))
        json_object_set(request->json, "incarnation", json_object_get(session, "incarnation"));
    token_create(request->gateway, request->caller, request->json, on_created, request);
}

static void handle_create(struct http_request *request)
{
    /* A misspelt restriction would otherwise give a stronger token than was meant. */
    const char *name;
    json_t *value;
    json_object_foreach(request->json, name, value)
    {
        if (!schema_find(token_fields, name)) {
            http_refuse(request, FAILURE_BAD_REQUEST,
                        "A token has no `%.64s`; it has user, scopes, session, later_sessions, expires_in_s, "
                        "workspace_access, approval and label.",
                        name);
            return;
        }
    }
    const char *session = json_get_text(request->json, "session");
    const char *user = json_get_text(request->json, "user");
    struct caller owner = *request->caller;
    if ((owner.scopes & SCOPE_ADMIN) != 0)
        user_name_parse(user, owner.user); /* token_create refuses a bad one. */
    /* A token that is tied to a session passes that on. */
    session = session ? session : request->caller->session;
    if (session[0] != '\0')
        hub_get_session(request->gateway->hub, &owner, session, on_session_found, request);
    else
        token_create(request->gateway, request->caller, request->json, on_created, request);
}

static void handle_list(struct http_request *request)
{
    const char *user = http_query(request, "user");
    int limit = door_page_limit(request);
    if (limit > 0)
        token_list(request->gateway, request->caller, user ? user : request->caller->user,
                   http_query(request, "after"), limit, door_reply, request);
}

static void handle_revoke(struct http_request *request)
{
    token_revoke(request->gateway, request->caller, http_param(request, "id"), door_reply, request);
}

static void handle_me(struct http_request *request)
{
    http_reply_json(request, 200, caller_to_json(request->caller));
}

static const struct route routes[] = {
    {"POST", "/v1/tokens", handle_create, BODY_JSON, .fields = token_fields,
     .doc = {"create_token", "Make a token. Without the scope admin, only a narrower one of the same user.",
             .status = 201,
             .reply = FIELDS({"token", FIELD_TEXT, "The secret. It is never shown again.", .required = true},
                             TOKEN_FIELDS)}},
    {"GET", "/v1/tokens", handle_list,
     .doc = {"list_tokens", "List those of a user's tokens that the caller may revoke.",
             .query = FIELDS({"user", FIELD_TEXT, "By default the caller's. Another needs the scope admin."},
                             PAGE_QUERY_FIELDS),
             .reply = FIELDS({"tokens", FIELD_LIST, "One page.", .required = true,
                              .item = ITEM(.type = FIELD_OBJECT, .fields = FIELDS(TOKEN_FIELDS))},
                             PAGE_NEXT_FIELD)}},
    {"DELETE", "/v1/tokens/{id}", handle_revoke,
     .doc = {"revoke_token", "End a token, those that inherit from it, and their sockets.",
             .reply = NO_FIELDS}},
    {"GET", "/v1/me", handle_me,
     .doc = {"get_caller", "Describe the caller's own token.",
             .reply = FIELDS({"token_id", FIELD_ID, "The token's id.", .required = true}, GRANT_FIELDS)}},
    {0},
};

const struct door tokens_door = {.name = "tokens", .routes = routes};
