/*
 * Takes a session back to a point, for a `rewind` or for a cell's `%undo`. The kernel is replaced first and
 * the files go back afterwards, so that nothing which the undone cells started can still write to them.
 */
#include <stdlib.h>
#include <string.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/metrics.h"
#include "kernelgate/text.h"
#include "worker/launcher/launcher.h"
#include "worker/session/session.h"
#include "worker/volume/snapshot.h"

static struct metric rewinds = {"kernelgate_rewinds_total", "Times that a session went back to a point.",
                                "exact"};

struct rewinding {
    enum {
        REWIND_SETTLING,  /* A rollback has only just happened, and its point is not yet replaced. */
        REWIND_SWITCHING, /* The kernel is being killed. */
        REWIND_SWITCHED,  /* The point is the kernel, but may have to rebuild itself. */
        REWIND_ASKING,    /* For what did not come back. */
        REWIND_ANSWERED,
        REWIND_RESTORING, /* The files. */
        REWIND_RESTORED,
        REWIND_FOLLOWING, /* The kernel opens again those that are new. */
        REWIND_FOLLOWED,
    } stage;
    struct call *call; /* NULL for `%undo`. */
    json_t *event;     /* The members of `rewound`, once the kernel has been replaced. */
    json_t *skipped;
    struct snapshot *snapshot; /* Held, if the files are to go back. */
    struct snapshot_job *job;
};

static void begin(struct session *session, struct call *call)
{
    session->history.rewinding = memory_new(sizeof *session->history.rewinding);
    *session->history.rewinding = (struct rewinding){.call = call, .skipped = json_array()};
}

static void skip(struct rewinding *rewinding, const char *name, const char *reason)
{
    json_array_append_new(rewinding->skipped,
                          json_pack("{so so}", "name", json_from_bytes(name, strlen(name)), "reason",
                                    json_from_bytes(reason, strlen(reason))));
}

/* Whatever else fails, clients hear of a rewind that has happened. */
static void end(struct session *session)
{
    struct rewinding *rewinding = session->history.rewinding;
    session->history.rewinding = NULL;
    if (rewinding->event && session->bus) {
        json_t *event = json_copy(rewinding->event);
        history_describe(session, event);
        machine_emit(session->machine, session_now(session), EVENT_REWOUND, event);
    }
    snapshot_cancel(rewinding->job);
    snapshot_release(rewinding->snapshot);
    json_decref(rewinding->event);
    json_decref(rewinding->skipped);
    free(rewinding);
    session_wake(session);
}

void rewind_abandon(struct session *session, const struct failure *failure)
{
    if (!session->history.rewinding)
        return;
    struct call *call = session->history.rewinding->call;
    end(session);
    if (call)
        call_refuse(call, failure);
}

static void tell_cell(struct session *session, const struct rewinding *rewinding)
{
    struct buffer text = {0};
    size_t count = json_array_size(json_object_get(rewinding->event, "undone"));
    buffer_printf(&text,
                  "Undid %zu execution%s. The variables are back as they were; files were not changed.\n",
                  count, count == 1 ? "" : "s");
    events_stream(session, LINK_STDOUT, text.data, text.size);
    buffer_free(&text);
    for (size_t i = 0; i < json_array_size(rewinding->skipped); i++) {
        const json_t *entry = json_array_get(rewinding->skipped, i);
        buffer_printf(&text, "Not restored: %s. %s\n", json_get_text(entry, "name"),
                      json_get_text(entry, "reason"));
    }
    if (!json_get_flag(rewinding->event, "exact", true))
        buffer_append_text(&text,
                           "They go through a checkpoint. The next cell names any that could not be kept.\n");
    if (text.size > 0)
        events_stream(session, LINK_STDERR, text.data, text.size);
    buffer_free(&text);
    output_flush(&session->output);
}

static void succeed(struct session *session)
{
    struct rewinding *rewinding = session->history.rewinding;
    struct call *call = rewinding->call;
    if (!call) {
        tell_cell(session, rewinding);
        end(session);
        machine_cell_ended(session->machine, session_now(session), "ok", NULL);
        return;
    }
    json_t *reply = json_copy(rewinding->event);
    json_object_del(reply, "by");
    json_object_set(reply, "skipped", rewinding->skipped);
    history_describe(session, reply);
    end(session);
    call_audit(call, "rewind",
               json_pack("{sO* sO* sI}", "mark", json_object_get(reply, "mark"), "files",
                         json_object_get(reply, "files"), "undone",
                         (json_int_t)json_array_size(json_object_get(reply, "undone"))));
    call_reply(call, reply);
}

static void on_files_restored(void *context, json_t *skipped)
{
    struct session *session = context;
    session->history.rewinding->job = NULL;
    session->history.rewinding->stage = REWIND_RESTORED;
    json_array_extend(session->history.rewinding->skipped, skipped);
    session_step(session);
}

/* The mounts that lie within the working folder, as paths from there. */
static json_t *mounts_in_folder(const struct session *session)
{
    json_t *paths = json_array();
    const json_t *mounts = json_object_get(session->options, "mounts");
    for (size_t i = 0; i < json_array_size(mounts); i++) {
        const char *path = json_get_text(json_array_get(mounts, i), "path");
        if (text_starts_with(path, "/home/user/"))
            json_array_append_new(paths, json_string(path + strlen("/home/user/")));
    }
    return paths;
}

static void restore_folder(struct session *session)
{
    struct rewinding *rewinding = session->history.rewinding;
    json_t *mounts = mounts_in_folder(session);
    rewinding->stage = REWIND_RESTORING;
    rewinding->job =
        snapshot_restore(rewinding->snapshot, session->volume, mounts, on_files_restored, session);
    json_object_set_new(rewinding->event, "files", json_true());
    json_decref(mounts);
}

static void add_skipped(struct rewinding *rewinding, const json_t *reply)
{
    const json_t *skipped = json_object_get(reply, "skipped");
    for (size_t i = 0; i < json_array_size(skipped); i++) {
        const char *name = json_get_text(json_array_get(skipped, i), "name"),
                   *reason = json_get_text(json_array_get(skipped, i), "reason");
        if (name && reason)
            skip(rewinding, name, reason);
    }
}

/* If the kernel has died, the link reports that next, so the rest is left to rewind_step. */
static void on_answered(struct session *session, json_t *reply, const struct failure *failure)
{
    struct rewinding *rewinding = session->history.rewinding;
    if (!rewinding)
        return;
    rewinding->stage = REWIND_ANSWERED;
    add_skipped(rewinding, reply);
}

static void on_point_renewed(struct session *session, json_t *reply, const struct failure *failure)
{
    if (session->history.rewinding)
        session->history.rewinding->stage = REWIND_FOLLOWED;
}

/* The mark's point still has the old files open, so neither a crash nor an undo may go back to that one. */
static void on_followed(struct session *session, json_t *reply, const struct failure *failure)
{
    struct rewinding *rewinding = session->history.rewinding;
    if (!rewinding)
        return;
    add_skipped(rewinding, reply);
    if (failure)
        skip(rewinding, "open files", failure->message);
    if (json_get_flag(reply, "moved", false))
        history_renew_point(session, on_point_renewed);
    else
        rewinding->stage = REWIND_FOLLOWED;
}

static void follow_files(struct session *session)
{
    json_t *fields = json_pack("{ss}", "home", sandbox_inner_home(session->sandbox));
    session->history.rewinding->stage = REWIND_FOLLOWING;
    query_ask(session, "follow_files", fields, on_followed);
    json_decref(fields);
}

void rewind_step(struct session *session)
{
    struct rewinding *rewinding = session->history.rewinding;
    if (!rewinding)
        return;
    /* A cell's timeout must not run on through a rebuild. */
    bool is_cut_short =
        !rewinding->call && rewinding->event && !json_get_flag(rewinding->event, "exact", true);
    if (rewinding->stage == REWIND_SWITCHED && !is_cut_short && kernel_is_ready(session)) {
        rewinding->stage = REWIND_ASKING;
        history_await_point(session, on_answered);
    } else if (rewinding->stage == REWIND_ANSWERED && rewinding->snapshot) {
        restore_folder(session);
    } else if (rewinding->stage == REWIND_RESTORED && kernel_is_ready(session) && !session->query) {
        follow_files(session);
    } else if (rewinding->stage == REWIND_ANSWERED || rewinding->stage == REWIND_FOLLOWED || is_cut_short) {
        succeed(session);
    }
}

void rewind_note_return(struct session *session, const struct link_return *way)
{
    struct rewinding *rewinding = session->history.rewinding;
    metric_add(&rewinds, way->rebuilding ? "false" : "true", 1);
    if (!rewinding)
        return;
    const json_t *request =
        rewinding->call ? rewinding->call->request : machine_running_request(session->machine);
    json_t *undone = json_copy(way->undone);
    if (!rewinding->call) /* The last is the `%undo` itself. */
        json_array_remove(undone, json_array_size(undone) - 1);
    rewinding->stage = REWIND_SWITCHED;
    rewinding->event =
        json_pack("{so sO* sb sO* sO*}", "undone", undone, "restored",
                  json_array_size(way->restored) > 0 ? way->restored : NULL, "exact", !way->rebuilding,
                  "mark", json_object_get(request, "mark"), "by", json_object_get(request, "by"));
}

void rewind_note_death(struct session *session)
{
    const struct rewinding *rewinding = session->history.rewinding;
    if (!rewinding || (rewinding->call && rewinding->stage > REWIND_SWITCHING))
        return;
    struct failure failure;
    failure_set(&failure, FAILURE_CONFLICT, "The kernel died before it could be rewound.");
    rewind_abandon(session, &failure);
}

static struct link_point *find_cell(struct session *session, const char *execution, int64_t back,
                                    struct failure *failure)
{
    struct link_point *point = link_point_before(session->link, execution, back, failure);
    if (point)
        return point;
    json_t *undoable = link_undoable(session->link);
    size_t count = json_array_size(undoable);
    json_decref(undoable);
    const char *cut = (int64_t)count < history_length(session) ? session->history.cut : NULL;
    if (history_length(session) == 0)
        failure_hint(failure,
                     "This session keeps no history. Create one with `history`, or for Jupyter's kernels "
                     "have the operator set jupyter.history.");
    else
        failure_hint(failure,
                     "Nothing was changed. %zu of the cells that lead to the present state can be undone, "
                     "with a `history` of %lld.%s%s%s",
                     count, (long long)history_length(session), cut ? " Earlier ones cannot, because " : "",
                     cut ? cut : "", cut ? "." : "");
    return NULL;
}

static int switch_kernel(struct session *session, struct link_point *point, struct failure *failure)
{
    struct rewinding *rewinding = session->history.rewinding;
    json_t *killed = NULL;
    rewinding->stage = REWIND_SWITCHING;
    int rv = point ? link_rewind(session->link, point, &killed, failure) : (int)failure->code;
    for (size_t i = 0; i < json_array_size(killed); i++) {
        char *name = text_format("process %s", json_string_value(json_array_get(killed, i)));
        skip(rewinding, name, "An undone cell started it, so it was killed.");
        free(name);
    }
    json_decref(killed);
    return rv;
}

static struct link_point *find_mark(struct session *session, const json_t *request, struct failure *failure)
{
    struct rewinding *rewinding = session->history.rewinding;
    const struct mark *mark = marks_find(session, json_get_text(request, "mark"), failure);
    if (mark && json_get_flag(request, "files", false)) {
        if (mark->snapshot)
            rewinding->snapshot = snapshot_hold(mark->snapshot);
        else
            skip(rewinding, ".", mark->no_files);
    }
    return mark ? mark->point : NULL;
}

static void go_back(struct session *session, json_t *reply, const struct failure *unsettled)
{
    if (!session->history.rewinding)
        return;
    if (unsettled) {
        rewind_abandon(session, unsettled);
        return;
    }
    const json_t *request = session->history.rewinding->call->request;
    struct failure failure;
    link_check_points(session->link);
    struct link_point *point = json_object_get(request, "mark")
                                   ? find_mark(session, request, &failure)
                                   : find_cell(session, json_get_text(request, "before"), 1, &failure);
    if (switch_kernel(session, point, &failure) != 0)
        rewind_abandon(session, &failure);
}

static int check_request(const struct call *call, struct failure *failure)
{
    bool has_mark = json_object_get(call->request, "mark"),
         files = json_get_flag(call->request, "files", false);
    if (has_mark && json_object_get(call->request, "before"))
        return failure_set(failure, FAILURE_BAD_REQUEST, "Give `mark` or `before`, not both.");
    if (files && !has_mark)
        return failure_set(failure, FAILURE_BAD_REQUEST,
                           "`files` needs a `mark`, since only marks keep files.");
    if (files && session_has_busy_child(call->session))
        return failure_set(failure, FAILURE_CONFLICT,
                           "A cell is running in a session that shares this one's folder.");
    return 0;
}

void handle_rewind(struct call *call)
{
    struct session *session = call->session;
    struct failure failure;
    if (check_request(call, &failure) != 0) {
        call_refuse(call, &failure);
        return;
    }
    call_block(call);
    begin(session, call);
    if (link_awaits_point(session->link))
        history_await_point(session, go_back);
    else
        go_back(session, NULL, NULL);
}

char *rewind_question(const struct call *call)
{
    const char *mark = json_get_text(call->request, "mark");
    return mark && json_get_flag(call->request, "files", false)
               ? text_format("Put the working folder back as it was at the mark '%s', deleting newer files",
                             mark)
               : NULL;
}

static void fail_cell(struct session *session, const struct failure *failure)
{
    json_t *error = json_pack("{ss so s[o]}", "ename", "UsageError", "evalue",
                              json_sprintf("%s %s", failure->message, failure->hint), "traceback",
                              json_sprintf("UsageError: %s %s", failure->message, failure->hint));
    json_object_set_new(error, "execution", json_string(machine_running(session->machine)));
    output_flush(&session->output);
    machine_emit(session->machine, session_now(session), EVENT_ERROR, error);
    machine_cell_ended(session->machine, session_now(session), "error", NULL);
}

void rewind_for_cell(struct session *session, int64_t cells)
{
    struct failure failure;
    link_check_points(session->link);
    begin(session, NULL);
    if (switch_kernel(session, find_cell(session, NULL, cells, &failure), &failure) == 0)
        return;
    end(session);
    fail_cell(session, &failure);
}
