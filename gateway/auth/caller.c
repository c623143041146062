#include "gateway/auth/caller.h"

#include <stdio.h>

#include "kernelgate/clock.h"
#include "kernelgate/json.h"
#include "kernelgate/text.h"

struct caller caller_make(const char *user, const char *token_id, unsigned scopes)
{
    struct caller caller = {.scopes = scopes, .lineage_count = 1};
    snprintf(caller.user, sizeof caller.user, "%s", user);
    snprintf(caller.token_id, sizeof caller.token_id, "%s", token_id);
    snprintf(caller.lineage[0], sizeof caller.lineage[0], "%s", token_id);
    return caller;
}

struct caller caller_signed_on(const char *user)
{
    struct caller caller = caller_make(user, SIGN_ON_TOKEN_ID, SCOPE_ALL & ~SCOPE_ADMIN);
    snprintf(caller.lineage[caller.lineage_count++], TOKEN_ID_SIZE, "%s", OPERATOR_TOKEN_ID);
    return caller;
}

bool caller_is_signed_on(const struct caller *caller)
{
    return text_equal(caller->token_id, SIGN_ON_TOKEN_ID);
}

struct caller caller_for_port(const struct caller *maker, const char *session, const char *incarnation,
                              int port)
{
    struct caller caller = *maker;
    caller.scopes &= SCOPE_EXECUTE;
    caller.workspace_access |= maker->session[0] == '\0';
    caller.port = port;
    caller.has_untied_maker = maker->session[0] == '\0';
    snprintf(caller.session, sizeof caller.session, "%s", session);
    snprintf(caller.incarnation, sizeof caller.incarnation, "%s", incarnation);
    return caller;
}

json_t *caller_by_json(const struct caller *caller)
{
    return json_pack("{ss ss ss*}", "user", caller->user, "token_id", caller->token_id, "label",
                     caller->label[0] != '\0' ? caller->label : NULL);
}

json_t *caller_to_json(const struct caller *caller)
{
    json_t *lineage = json_array();
    for (int i = 0; i < caller->lineage_count; i++)
        json_array_append_new(lineage, json_string(caller->lineage[i]));

    json_t *object = caller_by_json(caller);
    json_object_set_new(object, "scopes", scopes_to_json(caller->scopes));
    json_object_set_new(object, "lineage", lineage);
    json_object_set_new(object, "approval", json_boolean(caller->approval));
    if (caller->delegated)
        json_object_set_new(object, "delegated", json_true());
    if (caller->session[0] != '\0')
        json_object_set_new(object, "session", json_string(caller->session));
    if (caller_incarnation(caller)[0] != '\0')
        json_object_set_new(object, "incarnation", json_string(caller->incarnation));
    if (caller->workspace_access)
        json_object_set_new(object, "workspace_access", json_true());
    if (caller->expires_at_ms != 0)
        json_object_set_new(object, "expires_at", json_integer(caller->expires_at_ms));
    if (caller->port != 0)
        json_object_set_new(object, "port", json_integer(caller->port));
    if (caller->has_untied_maker)
        json_object_set_new(object, "untied_maker", json_true());
    return object;
}

void caller_set_label(struct caller *caller, const char *label)
{
    if (label)
        snprintf(caller->label, sizeof caller->label, "%s", label);
}

bool caller_from_json(struct caller *caller, const json_t *object)
{
    const char *user = json_get_text(object, "user");
    const char *token_id = json_get_text(object, "token_id");
    const char *session = json_get_text(object, "session");
    const char *incarnation = json_get_text(object, "incarnation");
    if (!user || !token_id)
        return false;

    *caller = caller_make(user, token_id, 0);
    snprintf(caller->session, sizeof caller->session, "%s", session ? session : "");
    caller_set_label(caller, json_get_text(object, "label"));
    snprintf(caller->incarnation, sizeof caller->incarnation, "%s", incarnation ? incarnation : "");
    caller->approval = json_get_flag(object, "approval", false);
    caller->workspace_access = json_get_flag(object, "workspace_access", false);
    caller->delegated = json_get_flag(object, "delegated", false);
    caller->expires_at_ms = json_get_integer(object, "expires_at", 0);
    caller->port = (int)json_get_integer(object, "port", 0);
    caller->has_untied_maker = json_get_flag(object, "untied_maker", false);

    size_t i;
    json_t *item;
    json_array_foreach(json_object_get(object, "scopes"), i, item)
    {
        if (json_is_string(item))
            caller->scopes |= scope_from_name(json_string_value(item));
    }
    json_array_foreach(json_object_get(object, "lineage"), i, item)
    {
        if (i == LINEAGE_MAX || !json_is_string(item))
            return false;
        snprintf(caller->lineage[i], sizeof caller->lineage[i], "%s", json_string_value(item));
        caller->lineage_count = (int)i + 1;
    }
    return true;
}

const char *caller_incarnation(const struct caller *caller)
{
    return caller->session[0] != '\0' ? caller->incarnation : "";
}

static bool has_expired(const struct caller *caller)
{
    return caller->expires_at_ms != 0 && clock_unix_ms() >= caller->expires_at_ms;
}

bool caller_sees_session(const struct caller *caller, const char *session)
{
    return caller->session[0] == '\0' || text_equal(caller->session, session);
}

static int refuse_scopes(unsigned needed, struct failure *failure)
{
    struct buffer names = {0};
    json_t *scopes = scopes_to_json(needed);
    for (size_t i = 0; i < json_array_size(scopes); i++)
        buffer_printf(&names, "%s`%s`", i > 0 ? " or " : "", json_string_value(json_array_get(scopes, i)));
    failure_set(failure, FAILURE_FORBIDDEN, "This needs a token with the scope %s.", names.data);
    json_decref(scopes);
    buffer_free(&names);
    return failure->code;
}

int access_require(const struct caller *caller, unsigned scopes, const char *session, struct failure *failure)
{
    if (has_expired(caller))
        return failure_set(failure, FAILURE_UNAUTHORIZED, "The token has expired.");
    if (scopes != 0 && (caller->scopes & scopes) == 0)
        return refuse_scopes(scopes, failure);
    if (caller_sees_session(caller, session))
        return 0;
    /* Answer as for a missing session, so that a share link cannot find out which sessions the user has. */
    if (session)
        return failure_set(failure, FAILURE_NOT_FOUND, "There is no session `%s` for this token.", session);
    return failure_set(failure, FAILURE_FORBIDDEN, "This token works only within the session `%s`.",
                       caller->session);
}

int access_check(const struct caller *caller, const struct request_type *type, const json_t *request,
                 struct failure *failure)
{
    if (caller->port != 0 && json_get_integer(request, "port", 0) != caller->port)
        return failure_set(failure, FAILURE_FORBIDDEN, "A port's URL opens only that port.");
    bool is_for_workspace = request_is_for_workspace(type, request);
    if (caller->session[0] != '\0' && (is_for_workspace || json_get_text(request, "workspace")))
        return failure_set(failure, FAILURE_FORBIDDEN,
                           "A token tied to one session cannot name or list workspaces.");
    if (access_require(caller, type->scopes, json_get_text(request, "session"), failure) != 0)
        return failure->code;
    if (caller->approval && is_for_workspace && type->approval != APPROVAL_NONE) {
        failure_set(failure, FAILURE_FORBIDDEN,
                    "This token needs approval, so it can change a workspace only through a session.");
        return failure_hint(failure, "Create a session on the workspace, and use that session's files.");
    }
    if (caller->session[0] != '\0' && type->makes_copy)
        return failure_set(failure, FAILURE_FORBIDDEN, "A token tied to one session cannot make another.");
    if (caller->delegated && type->asks_person)
        return failure_set(failure, FAILURE_FORBIDDEN, "A delegated token cannot ask a person.");
    return 0;
}
