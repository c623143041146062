/* A session's workspace, and the requests that reach a workspace with no session. */
#include <stdlib.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "kernelgate/user_name.h"
#include "worker/session/session.h"
#include "worker/workspaces/workspaces.h"

enum {
    MAX_OPEN_CALLS = 200
};

static void on_sessions_workspace_found(void *context, const struct failure *failure)
{
    struct session *session = context;
    session->workspace_search.is_over = true;
    struct failure missing;
    /* A client would take `not_found` to mean that the session is gone. */
    if (failure && failure->code == FAILURE_NOT_FOUND) {
        failure_set(&missing, FAILURE_CONFLICT, "The session's workspace `%s` is no longer there.",
                    session->workspace->name);
        failure_hint(&missing,
                     "Put its folder back, make it anew by uploading a file to it, or close the session.");
        failure = &missing;
    }
    if (failure)
        session->workspace_search.failure = (struct failure *)memory_copy(failure, sizeof *failure);
    session_end_work(session);
}

void session_take_workspace(struct session *session)
{
    const char *name = json_get_text(session->options, "workspace");
    if (session->workspace)
        return;
    if (name)
        session->workspace = workspace_get(session->worker->workspaces, session->user, name);
    else if (session->parent && session->parent->workspace)
        session->workspace = workspace_hold(session->parent->workspace);
}

/* Only a new session makes its workspace. Any other would take an empty folder for its own. */
bool session_awaits_workspace(struct session *session)
{
    if (!json_get_text(session->options, "workspace"))
        return false;
    if (!session->workspace) {
        session_take_workspace(session);
        session_begin_work(session);
        workspace_find(session->workspace, opening_is_new_and_allowed(session), on_sessions_workspace_found,
                       session);
    }
    return !session->workspace_search.is_over;
}

void session_release_workspace(struct session *session)
{
    workspace_release(session->workspace);
    free(session->workspace_search.failure);
}

/*
 * Code can read the whole workspace, so a token that was made for one session gets neither files nor the
 * scope `execute` there, unless its maker agreed. It may still find the session, and stop or end it.
 */
int call_check_workspace_access(const struct call *call, struct failure *failure)
{
    const json_t *caller = json_object_get(call->request, "caller");
    const struct request_type *type = request_type_find(json_get_text(call->request, "type"));
    bool has_workspace = call->session->workspace || json_get_text(call->session->options, "workspace");
    if (!has_workspace || !json_get_text(caller, "session") ||
        json_get_flag(caller, "workspace_access", false))
        return 0;
    bool has_other_scope = (json_get_integer(caller, "scopes", 0) & type->scopes & ~SCOPE_EXECUTE) != 0;
    bool is_harmless = has_other_scope || type->creates || type->frees_room;
    /* A watcher gives the name and size of each file that changes. */
    bool shows_files = type->on_workspace || text_starts_with(type->name, "watch_");
    if (is_harmless && !shows_files && type->approval != APPROVAL_QUESTION &&
        type->approval != APPROVAL_IN_QUEUE)
        return 0;
    failure_set(failure, FAILURE_FORBIDDEN,
                "This session works in a workspace, whose files this token for one session was not given.");
    return failure_hint(failure, "Its maker can make one with `workspace_access: true`.");
}

static void on_deleted(void *context, const struct failure *failure)
{
    if (failure)
        call_refuse(context, failure);
    else
        call_reply(context, NULL);
}

static void on_calls_workspace_found(void *context, const struct failure *failure)
{
    struct open_call *open = context;
    if (failure)
        call_refuse(&open->call, failure);
    else
        open->handler->handle(&open->call);
}

void calls_receive_for_workspace(struct worker *worker, const char *user, struct bus_request *request)
{
    const struct request_type *type = request_type_find(request->type);
    const char *name = json_get_text(request->body, "workspace");
    struct failure failure;
    if (!type || !type->on_workspace || !user_name_is_stored(user) || !schema_is_id(name)) {
        failure_set(&failure, FAILURE_BAD_REQUEST,
                    "This worker does not know the request '%s' for a workspace.", request->type);
        bus_refuse(request, &failure);
        return;
    }
    struct open_call *open = call_open(worker, request);
    struct workspace *workspace = open->call.workspace = workspace_get(worker->workspaces, user, name);
    workspace->open_calls++;
    if (type->on_workspace == WORKSPACE_DELETE) {
        workspace_delete(workspace, on_deleted, &open->call);
    } else if (workspace->open_calls > MAX_OPEN_CALLS) {
        failure_set(&failure, FAILURE_RATE_LIMITED, "Too many requests are waiting for this workspace.");
        call_refuse(&open->call, &failure);
    } else {
        workspace_find(workspace, type->on_workspace == WORKSPACE_MAKE, on_calls_workspace_found, open);
    }
}
