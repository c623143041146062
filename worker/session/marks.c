/* A mark is a name for a point and for a snapshot of the session's folder from the same moment. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/session/session.h"
#include "worker/volume/snapshot.h"

enum {
    MAX_GONE = 256
};

/* A `mark` that is under way. */
struct marking {
    struct call *call;
    struct link_point *point; /* Held, once there is one. */
    struct snapshot_job *job;
};

struct mark *marks_find(const struct session *session, const char *name, struct failure *failure)
{
    struct mark *mark;
    TAILQ_FOREACH(mark, &session->history.marks, order)
    {
        if (text_equal(mark->name, name))
            return mark;
    }
    const char *reason = json_get_text(session->history.gone, name);
    if (failure && reason)
        failure_set(failure, FAILURE_CONFLICT, "The mark '%s' is no longer kept, because %s.", name, reason);
    else if (failure)
        failure_set(failure, FAILURE_CONFLICT, "This session keeps no mark called '%s'.", name);
    if (failure)
        failure_hint(failure, "Nothing was changed. `points` lists the marks that are kept.");
    return NULL;
}

static json_t *unless_empty(json_t *names)
{
    if (json_array_size(names) > 0)
        return names;
    json_decref(names);
    return NULL;
}

json_t *marks_names(const struct session *session)
{
    json_t *names = json_array();
    json_array_extend(names, session->history.untold);
    const struct mark *mark;
    TAILQ_FOREACH(mark, &session->history.marks, order)
    json_array_append_new(names, json_string(mark->name));
    return unless_empty(names);
}

static void forget(struct session *session, struct mark *mark)
{
    TAILQ_REMOVE(&session->history.marks, mark, order);
    session->history.mark_count--;
    link_point_release(session->link, mark->point);
    snapshot_release(mark->snapshot);
    free(mark->no_files);
    free(mark);
}

json_t *marks_forget(struct session *session, bool all)
{
    json_t *names = json_array();
    for (struct mark *mark = TAILQ_FIRST(&session->history.marks), *next; mark; mark = next) {
        next = TAILQ_NEXT(mark, order);
        if (all || !link_point_is_kept(session->link, mark->point)) {
            json_array_append_new(names, json_string(mark->name));
            forget(session, mark);
        }
    }
    return unless_empty(names);
}

static void remember_gone(struct history *history, const char *name, const char *reason)
{
    if (!history->gone)
        history->gone = json_object();
    json_object_set_new(history->gone, name, json_string(reason));
    if (json_object_size(history->gone) > MAX_GONE)
        json_object_del(history->gone, json_object_iter_key(json_object_iter(history->gone)));
}

void marks_tell_loss(struct session *session, const json_t *names, const char *reason)
{
    if (!names)
        return;
    struct buffer text = {0};
    buffer_printf(&text, "Marks were lost, because %s. You can no longer rewind to: ", reason);
    for (size_t i = 0, count = json_array_size(names); i < count; i++) {
        const char *name = json_string_value(json_array_get(names, i));
        if (name) {
            remember_gone(&session->history, name, reason);
            buffer_printf(&text, "%s%s", name, i + 1 < count ? ", " : ".");
        }
    }
    machine_add_notice(session->machine, NOTICE_OF_KERNEL, text.data);
    buffer_free(&text);
    session_describe(session);
}

void marks_abandon(struct session *session, const struct failure *failure)
{
    struct marking *marking = session->history.marking;
    if (!marking)
        return;
    session->history.marking = NULL;
    snapshot_cancel(marking->job);
    if (marking->point)
        link_point_release(session->link, marking->point);
    call_refuse(marking->call, failure);
    free(marking);
}

static void finish(struct session *session, struct snapshot *snapshot, const char *no_files)
{
    struct history *history = &session->history;
    struct marking *marking = history->marking;
    struct call *call = marking->call;
    if (!link_point_is_kept(session->link, marking->point)) {
        struct failure failure;
        failure_set(&failure, FAILURE_CONFLICT, "The mark's point was lost before the mark was complete.");
        marks_abandon(session, &failure);
        return;
    }
    struct mark *mark = memory_new(sizeof *mark);
    *mark = (struct mark){.point = marking->point,
                          .snapshot = snapshot ? snapshot_hold(snapshot) : NULL,
                          .no_files = text_copy(no_files),
                          .count = machine_count(session->machine)};
    snprintf(mark->name, sizeof mark->name, "%s", json_get_text(call->request, "mark"));
    history->marking = NULL;
    free(marking);

    struct mark *namesake = marks_find(session, mark->name, NULL);
    if (namesake)
        forget(session, namesake);
    TAILQ_INSERT_TAIL(&history->marks, mark, order);
    history->mark_count++;
    json_object_del(history->gone, mark->name);
    session_describe(session);
    history_announce(session, NULL);
    call_reply(call, json_pack("{ss sb sb so*}", "mark", mark->name, "files", snapshot != NULL, "exact",
                               !link_point_rebuilds(mark->point), "message",
                               no_files ? json_from_bytes(no_files, strlen(no_files)) : NULL));
}

static void on_snapshot_taken(void *context, struct snapshot *snapshot, const struct failure *failure)
{
    struct session *session = context;
    session->history.marking->job = NULL;
    char *no_files = failure ? text_format("The mark does not keep the files. %s", failure->message) : NULL;
    finish(session, snapshot, no_files);
    free(no_files);
}

static void on_point_found(struct session *session, struct link_point *point, const struct failure *failure)
{
    struct marking *marking = session->history.marking;
    if (!marking || failure) {
        marks_abandon(session, failure);
        return;
    }
    link_point_hold(marking->point = point);
    if (session->workspace)
        finish(session, NULL, "A mark does not keep a workspace's files, since others write to them.");
    else if (session->parent)
        finish(session, NULL, "A mark does not keep the files of a folder that is its parent session's.");
    else if (!json_get_flag(marking->call->request, "files", true))
        finish(session, NULL, "The mark was made with `files: false`.");
    else
        marking->job = snapshot_take(session->volume, on_snapshot_taken, session);
}

/* Each is a process, and Linux stops the session's own forks once it has too many. */
static size_t most_marks(const struct session *session)
{
    int64_t processes = json_get_integer(json_object_get(session->options, "limits"), "processes", 0);
    return (size_t)MIN(LINK_MAX_HELD_POINTS, (processes + 1) / 2);
}

void handle_mark(struct call *call)
{
    struct session *session = call->session;
    link_check_points(session->link);
    if (session->history.mark_count >= most_marks(session) &&
        !marks_find(session, json_get_text(call->request, "mark"), NULL)) {
        struct failure failure;
        failure_set(&failure, FAILURE_TOO_LARGE,
                    "This session has %zu marks, which is the most: %d, or half of its limits.processes.",
                    session->history.mark_count, LINK_MAX_HELD_POINTS);
        failure_hint(&failure, "Drop one with `unmark`, or use one of their names again.");
        call_refuse(call, &failure);
        return;
    }
    call_block(call);
    session->history.marking = memory_new(sizeof *session->history.marking);
    session->history.marking->call = call;
    history_find_point(session, NULL, on_point_found);
}

void handle_unmark(struct call *call)
{
    struct session *session = call->session;
    struct mark *mark = marks_find(session, json_get_text(call->request, "mark"), NULL);
    bool found = mark != NULL;
    if (found) {
        remember_gone(&session->history, mark->name, "it was dropped with `unmark`");
        forget(session, mark);
        session_describe(session);
        history_announce(session, NULL);
    }
    call_reply(call, json_pack("{sb}", "dropped", found));
}
