/*
 * Pausing a session and moving it to another worker. It comes to rest, is saved, and only then gives up its
 * processes, so a save that fails leaves it running with its last checkpoint.
 */
#include <string.h>

#include "kernelgate/json.h"
#include "kernelgate/log.h"
#include "kernelgate/metrics.h"
#include "kernelgate/text.h"
#include "worker/launcher/launcher.h"
#include "worker/session/session.h"

enum {
    TURN_POLL_MS = 25,
    RETRY_IDLE_MS = 60000,
    RETRY_DRAIN_MS = 5000,
    RETRY_STOP_MS = 1000,
    TRIES_WHEN_STOPPING = 3,
    KEEP_MARGIN_S = 3600, /* A checkpoint outlasts the record that names it. */
};

static struct metric saves = {"kernelgate_checkpoints_total", "Checkpoints that were attempted.", "outcome"};

static void on_job_done(void *context, json_t *description, const struct failure *failure)
{
    struct session *session = context;
    session->job = NULL;
    session->state = SESSION_READY;
    metric_add(&saves, failure ? "failed" : "ok", 1);
    if (failure) {
        session_log(session, LOG_LEVEL_ERROR, "checkpoint failed: %s", failure->message);
    } else {
        json_object_set_new(description, "count", json_integer(machine_count(session->machine)));
        if (machine_has_deferred_dependencies(session->machine))
            json_object_set_new(description, "dependencies_deferred", json_true());
    }
    checkpoint_done on_saved = session->on_saved;
    session->on_saved = NULL;
    on_saved(session, description, failure);
    session_step(session);
}

void saving_begin(struct session *session, bool with_variables, checkpoint_done done)
{
    struct worker *worker = session->worker;
    struct checkpoint_folders folders = {volume_home(session->volume), volume_packages(session->volume)};
    session->state = SESSION_SAVING;
    session->on_saved = done;
    session->job = checkpoint_save(
        worker->checkpoints, with_variables ? session->link : NULL, &folders,
        (int64_t)settings_number(worker->settings, "bus.paused_ttl_s") + KEEP_MARGIN_S, on_job_done, session);
    bus_session_note_save((session->copy ? session->copy : session)->bus,
                          checkpoint_describe_begun(session->job));
}

void saving_cancel(struct session *session)
{
    if (session->job)
        checkpoint_cancel(session->job);
    session->job = NULL;
    session->on_saved = NULL;
}

void saving_kernel_lost(struct session *session)
{
    if (session->job)
        checkpoint_cancel(session->job);
    kernel_stop(session);
    session->wants_kernel = true;
    if (!session->on_saved)
        return;
    struct failure failure;
    failure_set(&failure, FAILURE_CONFLICT, "The kernel died while its variables were being saved.");
    on_job_done(session, NULL, &failure);
}

void saving_keep(struct session *session, json_t *description)
{
    bus_session_set_checkpoint(session->bus, json_incref(description));
    json_decref(session->checkpoint);
    session->checkpoint = json_incref(description);
}

static struct call *pause_call(const struct session *session)
{
    struct open_call *current = session->current;
    return current && text_equal(current->handler->name, "pause") ? &current->call : NULL;
}

static bool is_moving(const struct session *session)
{
    return session->departure == DEPARTURE_MOVE && !pause_call(session) && !session->mishap.code;
}

static void wake_children(struct session *session)
{
    for (struct session *child = LIST_FIRST(&session->children); child; child = LIST_NEXT(child, sibling))
        session_wake(child);
}

/* A store may come back, so it gets until the deadline. Unsavable variables must not cost the files. */
static void retry_before_stopping(struct session *session, const struct failure *failure)
{
    int64_t now_ms = session_now(session).ms;
    bool store_failed = failure->code == FAILURE_UNAVAILABLE;
    session->retry_ms = now_ms + RETRY_STOP_MS;
    if (session->failed_saves < TRIES_WHEN_STOPPING ||
        (store_failed && now_ms < session->worker->drain_ends_ms))
        return;
    if (store_failed || session->unsavable.code) {
        session_leave(session, BUS_RELEASE_LOST, failure->message);
        return;
    }
    session->unsavable = *failure;
    session->retry_ms = now_ms;
    session->wants_kernel = false;
    kernel_stop(session);
}

static void stay(struct session *session, const struct failure *failure)
{
    wake_children(session);
    if (pause_call(session))
        call_refuse(pause_call(session), failure);
    /* Variables that cannot be saved must not let a session keep its slot. Its files are never given up. */
    if (session->departure == DEPARTURE_GIVE_WAY && !session->unsavable.code &&
        failure->code != FAILURE_UNAVAILABLE) {
        session->unsavable = *failure;
        return;
    }
    if (session->departure != DEPARTURE_MOVE) {
        session->departure = DEPARTURE_NONE;
        session->unsavable.code = FAILURE_NONE;
        session->retry_ms = session_now(session).ms + RETRY_IDLE_MS;
        return;
    }
    session->failed_saves++;
    if (session->worker->stopping) {
        retry_before_stopping(session, failure);
    } else {
        session->retry_ms = session_now(session).ms + RETRY_DRAIN_MS;
        session->wind_down_ms = NEVER;
    }
}

/* With the checkpoint that it now has. */
static void leave(struct session *session)
{
    struct call *call = pause_call(session);
    session_leave(session, is_moving(session) ? BUS_RELEASE_MOVED : BUS_RELEASE_PAUSED,
                  session->departure_reason);
    if (call)
        call_reply(call, json_pack("{sO*}", "skipped", json_object_get(session->checkpoint, "skipped")));
}

static void on_saved_to_leave(void *context, json_t *description, const struct failure *failure)
{
    struct session *session = context;
    if (failure) {
        stay(session, failure);
        return;
    }
    if (session->unsavable.code)
        json_array_append_new(
            json_object_get(description, "skipped"),
            json_pack("{ssso}", "name", "*", "reason",
                      json_from_bytes(session->unsavable.message, strlen(session->unsavable.message))));
    if (session->departure == DEPARTURE_GIVE_WAY)
        json_object_set_new(description, "gave_way", json_true());
    if (is_moving(session))
        json_object_set_new(description, "prompts", machine_export_prompts(session->machine));
    saving_keep(session, description);
    leave(session);
}

void saving_depart(struct session *session, enum departure departure, const char *reason,
                   int64_t wind_down_ms)
{
    if (departure < session->departure)
        return;
    session->departure = departure;
    session->departure_reason = reason;
    session->wind_down_ms = wind_down_ms;
    session->retry_ms = 0;
    session_wake(session);
}

static bool children_are_busy(const struct session *session)
{
    for (struct session *child = LIST_FIRST(&session->children); child; child = LIST_NEXT(child, sibling))
        if (machine_open_executions(child->machine) > 0)
            return true;
    return false;
}

void handle_pause(struct call *call)
{
    struct session *session = call->session;
    struct failure failure;
    if (session->parent) {
        failure_set(&failure, FAILURE_CONFLICT,
                    "This session shares the folder of '%s', so it cannot pause alone.",
                    session->parent->name);
        call_refuse(call, &failure);
    } else if (children_are_busy(session)) {
        failure_set(&failure, FAILURE_CONFLICT,
                    "A cell is running in a session that shares this one's folder.");
        call_refuse(call, &failure);
    } else {
        call_block(call);
        session->retry_ms = 0;
        saving_depart(session, DEPARTURE_PAUSE, "It was asked to pause.", NEVER);
    }
}

void handle_give_way(struct call *call)
{
    struct session *session = call->session->parent ? call->session->parent : call->session;
    double timeout_s = settings_number(session->worker->settings, "worker.give_way_timeout_s");
    if (session->departure < DEPARTURE_GIVE_WAY)
        saving_depart(session, DEPARTURE_GIVE_WAY,
                      "Every slot was taken, so it had to pause for a user who had fewer sessions.",
                      session_now(session).ms + (int64_t)(timeout_s * 1000));
    call_reply(call, NULL);
}

static bool is_at_rest(const struct session *session)
{
    if (session->query || (session->link && !session->kernel_ready) ||
        machine_open_executions(session->machine) > 0 || children_are_busy(session))
        return false;
    if (session->current)
        return pause_call(session) != NULL;
    /* A transfer or a command gets as long to finish as a cell does. */
    return session->wound_down || (session->holds == 0 && TAILQ_EMPTY(&session->unapproved));
}

static bool is_leaving(const struct session *session)
{
    return session->departure != DEPARTURE_NONE && session->state == SESSION_READY && !session->parent;
}

/* An install can take minutes, and a session that is still being made has nothing to lose. */
static int64_t creation_deadline(const struct session *session)
{
    return session->state == SESSION_OPENING && session->is_new ? session->wind_down_ms : NEVER;
}

int64_t saving_deadline(const struct session *session)
{
    if (!is_leaving(session))
        return creation_deadline(session);
    if (is_at_rest(session))
        return session->retry_ms;
    return session->wound_down ? NEVER : session->wind_down_ms;
}

void saving_step(struct session *session)
{
    struct moment now = session_now(session);
    if (now.ms >= creation_deadline(session)) {
        struct failure failure;
        failure_set(&failure, FAILURE_NO_CAPACITY, "The session had not started yet. %s",
                    session->departure_reason);
        opening_fail(session, &failure);
        return;
    }
    if (is_leaving(session) && !session->wound_down && now.ms >= session->wind_down_ms) {
        session->wound_down = true;
        for (struct session *child = LIST_FIRST(&session->children); child; child = LIST_NEXT(child, sibling))
            machine_wind_down(child->machine, now, session->departure_reason);
        wake_children(session);
        machine_wind_down(session->machine, now, session->departure_reason);
        session_wake(session);
        return;
    }
    if (is_leaving(session) && is_at_rest(session) && now.ms >= session->retry_ms) {
        /* A session that waits in the queue takes no cells, so a save that nobody asked for waits here. */
        if (!pause_call(session) && !checkpoints_can_save_now(session->worker->checkpoints)) {
            session->retry_ms = now.ms + TURN_POLL_MS;
            return;
        }
        session->state = SESSION_QUIETING;
        session_release_modules(session);
    }
    if (session->state != SESSION_QUIETING || session->working > 0)
        return;
    const struct call *call = pause_call(session);
    bool with_variables =
        !session->unsavable.code && (!call || json_get_flag(call->request, "variables", true));
    session->wound_down = false;
    if (session->mishap.code)
        leave(session);
    else
        saving_begin(session, with_variables, on_saved_to_leave);
}
