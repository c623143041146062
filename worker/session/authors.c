/*
 * Whose work a session holds. A token that needs approval may throw away its own work unasked, as a program
 * does when it tidies up, but a person is asked before it throws away anyone else's.
 *
 * `authors` lists the tokens that stand behind all of the work: each did it, or made the token that did.
 * route.lua reads the same list, since a session with no worker is closed there.
 */
#include "kernelgate/json.h"
#include "kernelgate/requests.h"
#include "kernelgate/text.h"
#include "worker/session/session.h"

/* The whole list, until there is any work. */
#define ANYONE "*"

void authors_restore(struct session *session, const struct bus_assignment *from)
{
    /* Release 0.1 recorded none, so the work in its sessions may be anyone's. */
    json_t *recorded = json_object_get(from->details, "authors");
    session->authors = json_is_array(recorded) ? json_copy(recorded)
                       : from->details         ? json_array()
                                               : json_pack("[s]", ANYONE);
}

json_t *authors_of_request(const json_t *request)
{
    return json_object_get(json_object_get(request, "caller"), "lineage");
}

static void add_work(struct session *session, json_t *lineage)
{
    bool is_first = json_array_has_text(session->authors, ANYONE);
    json_t *common = json_array();
    for (size_t i = 0; i < json_array_size(lineage); i++) {
        json_t *token = json_array_get(lineage, i);
        if (is_first || json_array_has_text(session->authors, json_string_value(token)))
            json_array_append(common, token);
    }
    bool has_changed = !json_equal(common, session->authors);
    json_decref(session->authors);
    session->authors = common;
    if (has_changed && session->bus)
        session_describe(session);
}

static enum request_approval approval_of(const struct call *call)
{
    return request_type_find(json_get_text(call->request, "type"))->approval;
}

void authors_note(const struct open_call *open)
{
    const struct call *call = &open->call;
    enum request_approval approval = approval_of(call);
    if ((approval != APPROVAL_IN_QUEUE && approval != APPROVAL_QUESTION) ||
        open->handler->handle == handle_query || json_get_flag(call->request, "dry_run", false))
        return;
    /* A child closes with its parent. */
    for (struct session *session = call->session; session; session = session->parent)
        add_work(session, authors_of_request(call->request));
}

/* NULL if this request loses nothing. */
static const char *describe_loss(const json_t *request)
{
    const char *type = json_get_text(request, "type"), *on_expiry = json_get_text(request, "on_expiry");
    if (text_equal(type, "close"))
        return "Close this session, and delete its variables and files?";
    if (text_equal(type, "restart"))
        return "Restart this session, and clear its variables?";
    if (text_equal(type, "unmark"))
        return "Drop a mark of this session, so that nobody can go back to it?";
    if (text_equal(type, "pause"))
        return json_get_flag(request, "variables", true) ? NULL
                                                         : "Pause this session without saving its variables?";
    bool will_close =
        on_expiry ? text_equal(on_expiry, "close") : json_object_get(request, "lifetime_s") != NULL;
    return will_close ? "Set this session to close by itself, which deletes its variables and files?" : NULL;
}

const char *authors_question(const struct call *call)
{
    const json_t *caller = json_object_get(call->request, "caller"), *authors = call->session->authors;
    if (!json_get_flag(caller, "approval", false) || approval_of(call) != APPROVAL_IF_OTHERS_LOSE ||
        json_array_has_text(authors, ANYONE) ||
        json_array_has_text(authors, json_get_text(json_object_get(call->request, "by"), "token_id")))
        return NULL;
    return describe_loss(call->request);
}
