/* What a session knows of its kernel's points, and what it tells clients about them. */
#include <assert.h>
#include <stdio.h>

#include "kernelgate/json.h"
#include "kernelgate/text.h"
#include "worker/session/session.h"

void history_init(struct session *session, const struct bus_assignment *from)
{
    struct history *history = &session->history;
    TAILQ_INIT(&history->marks);
    history->untold = json_incref(json_object_get(from->details, "marks"));
    history->has_run_before = !session->is_new && !text_equal(from->from, "fork");
}

void history_free(struct session *session)
{
    assert(TAILQ_EMPTY(&session->history.marks) && !history_is_busy(session));
    json_decref(session->history.gone);
    json_decref(session->history.untold);
}

int64_t history_length(const struct session *session)
{
    return json_get_integer(session->options, "history", 0);
}

static void on_point_made(struct session *session, json_t *reply, const struct failure *failure)
{
    struct link_point *point = failure ? NULL : link_present_point(session->link);
    /* The kernel does not hear when its point is dropped, so it may have thought that it had one. */
    if (!failure && !point && json_get_flag(reply, "current", false) && !session->history.asked_anew) {
        session->history.asked_anew = true;
        history_renew_point(session, on_point_made);
        return;
    }
    struct failure refusal;
    if (!failure && (!point || !json_get_flag(reply, "current", false))) {
        failure_set(
            &refusal, FAILURE_CONFLICT,
            "The kernel cannot be copied while one of its threads computes inside a library, or while it "
            "is out of processes, descriptors or memory.");
        failure_hint(&refusal, "Wait for the thread, or drop a mark with `unmark`, and try again.");
        failure = &refusal;
    }
    history_found *found = session->history.found;
    session->history.found = NULL;
    found(session, failure ? NULL : point, failure);
}

static void find_mark(struct session *session, json_t *reply, const struct failure *unsettled)
{
    history_found *found = session->history.found;
    session->history.found = NULL;
    struct failure failure;
    const struct mark *mark = unsettled ? NULL : marks_find(session, session->history.sought, &failure);
    found(session, mark ? mark->point : NULL, mark || unsettled ? unsettled : &failure);
}

static void ask_for_point(struct session *session, bool anew, query_done *done)
{
    json_t *fields = json_pack("{sb}", "anew", anew);
    query_ask(session, "point", fields, done);
    json_decref(fields);
}

void history_await_point(struct session *session, query_done *done)
{
    ask_for_point(session, false, done);
}

void history_renew_point(struct session *session, query_done *done)
{
    ask_for_point(session, true, done);
}

void history_find_point(struct session *session, const char *mark, history_found *found)
{
    assert(!session->history.found);
    link_check_points(session->link);
    session->history.found = found;
    session->history.asked_anew = false;
    snprintf(session->history.sought, ID_SIZE, "%s", mark ? mark : "");
    if (!mark)
        history_await_point(session, on_point_made);
    else if (link_awaits_point(session->link))
        history_await_point(session, find_mark);
    else
        find_mark(session, NULL, NULL);
}

bool history_is_busy(const struct session *session)
{
    return session->history.marking || session->history.rewinding;
}

void history_abandon(struct session *session)
{
    struct failure failure;
    failure_set(&failure, FAILURE_CONFLICT, "The session's kernel was stopped meanwhile.");
    marks_abandon(session, &failure);
    rewind_abandon(session, &failure);
}

static bool has_points(const struct session *session)
{
    return history_length(session) > 0 || session->history.mark_count > 0;
}

static json_t *describe_points(const struct session *session)
{
    json_t *marks = json_array();
    const struct mark *mark;
    TAILQ_FOREACH(mark, &session->history.marks, order)
    json_array_append_new(marks, json_pack("{ss sb}", "mark", mark->name, "files", mark->snapshot != NULL));
    return json_pack("{so so}", "undoable", session->link ? link_undoable(session->link) : json_array(),
                     "marks", marks);
}

void history_announce(struct session *session, const char *reason)
{
    json_t *event = describe_points(session);
    if (reason)
        json_object_set_new(event, "reason", json_sprintf("Earlier states are gone, because %s.", reason));
    machine_emit(session->machine, session_now(session), EVENT_POINTS, event);
    session_wake(session);
}

void history_describe(const struct session *session, json_t *event)
{
    if (has_points(session))
        json_object_set_new(event, "undoable", session->link ? link_undoable(session->link) : json_array());
}

void handle_points(struct call *call)
{
    struct session *session = call->session;
    if (session->link)
        link_check_points(session->link);
    json_t *reply = describe_points(session);
    json_object_set_new(reply, "history", json_integer(history_length(session)));
    call_reply(call, reply);
}

void history_note_loss(struct session *session, const char *reason)
{
    if (!has_points(session) || !session->bus)
        return;
    session->history.cut = reason;
    json_t *names = marks_forget(session, false);
    marks_tell_loss(session, names, reason);
    json_decref(names);
    history_announce(session, reason);
}

void history_begin_kernel(struct session *session)
{
    static const char reason[] =
        "points end with the session's processes: at a pause, a move, a restart or a "
        "crash that loses the variables";
    struct history *history = &session->history;
    json_t *names = history->untold;
    history->untold = NULL;
    if (history->has_run_before && (names || history_length(session) > 0)) {
        history->cut = reason;
        marks_tell_loss(session, names, reason);
        history_announce(session, reason);
    }
    history->has_run_before = true;
    json_decref(names);
}

/* The session's record goes on naming the marks, so that its next kernel is told even on another worker. */
void history_end_kernel(struct session *session)
{
    history_abandon(session);
    json_t *names = marks_forget(session, true);
    if (names) {
        json_decref(session->history.untold);
        session->history.untold = names;
    }
}
