#include "gateway/auth/grant.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "kernelgate/json.h"
#include "kernelgate/user_name.h"

bool grant_is_dependent(const struct caller *made, const struct caller *maker)
{
    return (maker->scopes & SCOPE_ADMIN) == 0 || made->delegated;
}

static int narrow(struct caller *made, const struct caller *maker, struct failure *failure)
{
    if (strcmp(made->user, maker->user) != 0)
        return failure_set(failure, FAILURE_FORBIDDEN, "Only an admin can make a token for another user.");
    if ((made->scopes & ~maker->scopes) != 0)
        return failure_set(failure, FAILURE_FORBIDDEN, "A token cannot grant `scopes` that it lacks itself.");
    if (made->workspace_access && maker->session[0] != '\0' && !maker->workspace_access)
        return failure_set(failure, FAILURE_FORBIDDEN,
                           "A token cannot grant `workspace_access` that it lacks itself.");
    if (made->session[0] == '\0')
        memcpy(made->session, maker->session, sizeof made->session);
    else if (!caller_sees_session(maker, made->session))
        return failure_set(failure, FAILURE_FORBIDDEN,
                           "This token, and any made from it, is tied to the session `%s`.", maker->session);
    if (caller_incarnation(maker)[0] != '\0')
        memcpy(made->incarnation, maker->incarnation, sizeof made->incarnation);
    if (maker->expires_at_ms != 0 && (made->expires_at_ms == 0 || made->expires_at_ms > maker->expires_at_ms))
        made->expires_at_ms = maker->expires_at_ms;
    made->approval |= maker->approval;
    return 0;
}

int grant_derive(struct caller *made, const struct caller *maker, const json_t *options, const char *token_id,
                 int64_t now_ms, struct failure *failure)
{
    if (maker->delegated)
        return failure_set(failure, FAILURE_FORBIDDEN, "A delegated token cannot make tokens.");
    if (maker->lineage_count == LINEAGE_MAX)
        return failure_set(failure, FAILURE_FORBIDDEN, "Tokens can be made from one another only %d deep.",
                           LINEAGE_MAX - 1);

    const char *user = json_get_text(options, "user");
    const char *session = json_get_text(options, "session");
    const char *incarnation = json_get_text(options, "incarnation");
    const json_t *scopes = json_object_get(options, "scopes");
    double life_s = json_get_number(options, "expires_in_s", 0);
    *made = caller_make(maker->user, token_id, 0);
    if (user && user_name_read(user, made->user, failure) != 0)
        return failure->code;
    for (size_t i = 0; i < json_array_size(scopes); i++)
        made->scopes |= scope_from_name(json_string_value(json_array_get(scopes, i)));
    snprintf(made->session, sizeof made->session, "%s", session ? session : "");
    snprintf(made->incarnation, sizeof made->incarnation, "%s", incarnation ? incarnation : "");
    made->approval = json_get_flag(options, "approval", false);
    made->workspace_access = json_get_flag(options, "workspace_access", false);
    made->delegated = json_get_flag(options, "delegated", false);
    made->expires_at_ms = life_s > 0 ? now_ms + (int64_t)ceil(life_s * 1000) : 0;
    memcpy(made->lineage[1], maker->lineage, (size_t)maker->lineage_count * TOKEN_ID_SIZE);
    made->lineage_count = maker->lineage_count + 1;

    /* An admin could lift either restriction by making another token. */
    if ((made->scopes & SCOPE_ADMIN) != 0 && (session || made->approval))
        return failure_set(failure, FAILURE_FORBIDDEN,
                           "The scope `admin` cannot go with `session` or `approval`.");
    return grant_is_dependent(made, maker) ? narrow(made, maker, failure) : 0;
}

bool grant_may_manage(const struct caller *caller, const struct caller *token)
{
    for (int i = 0; i < token->lineage_count && strcmp(token->user, caller->user) == 0; i++) {
        if (strcmp(token->lineage[i], caller->token_id) == 0)
            return true;
    }
    return (caller->scopes & SCOPE_ADMIN) != 0;
}
