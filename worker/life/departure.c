/*
 * Pausing a session and moving it to another worker. It comes to rest, is saved, and only then gives up its
 * processes, so a save that fails leaves it running with its last checkpoint.
 */
#include <string.h>

#include "worker/life/internal.h"

enum {
    TURN_POLL_MS = 25,
    RETRY_PAUSE_MS = 60000,
    RETRY_MOVE_MS = 5000,
    RETRY_EVACUATE_MS = 1000,
    TRIES_TO_EVACUATE = 3,
};

void departure_order(struct life *life, enum departure_kind kind, const char *reason, int64_t deadline_ms)
{
    assert(life->state != LIFE_ENDED);
    if (kind < life->departure.kind)
        return;
    life->departure.kind = kind;
    life->departure.reason = reason;
    life->departure.deadline_ms = deadline_ms;
    life->next_save_ms = 0;
}

void life_pause(struct life *life, bool with_variables)
{
    assert(life_takes_requests(life) && !life->config.is_child);
    life->request = with_variables ? REQUEST_PAUSE : REQUEST_PAUSE_FILES;
    life->next_save_ms = 0;
    departure_order(life, DEPARTURE_PAUSE, "It was asked to pause.", NEVER);
}

void life_give_way(struct life *life, int64_t deadline_ms)
{
    if (life->departure.kind < DEPARTURE_GIVE_WAY)
        departure_order(life, DEPARTURE_GIVE_WAY,
                        "Every slot was taken, so it had to pause for a user who had fewer sessions.",
                        deadline_ms);
}

void life_move(struct life *life, const char *reason, int64_t deadline_ms, bool worker_is_stopping)
{
    departure_order(life, worker_is_stopping ? DEPARTURE_EVACUATE : DEPARTURE_MOVE, reason, deadline_ms);
}

void life_resume_requested(struct life *life, struct moment now)
{
    if (life->state == LIFE_READ_ONLY)
        departure_order(life, DEPARTURE_PAUSE, "Its checkpoint is to be tried again.", now.ms);
}

bool life_is_departing(const struct life *life)
{
    return life->departure.kind != DEPARTURE_NONE;
}

/* After a failed save, a session whose worker is only being drained may be here for long, so it works on. */
bool life_holds_back_cells(const struct life *life)
{
    return life_is_departing(life) &&
           (life->departure.failed_saves == 0 || life->departure.kind == DEPARTURE_EVACUATE);
}

/*
 * The store may come back, so it is tried until the deadline. If instead the variables are at fault, they are
 * given up, so that at least the files are saved, with the variables of the last checkpoint.
 */
static void retry_evacuation(struct life *life, struct moment now, const struct failure *failure)
{
    struct departure *departure = &life->departure;
    bool store_failed = failure->code == FAILURE_UNAVAILABLE;
    life->next_save_ms = now.ms + RETRY_EVACUATE_MS;
    if (departure->failed_saves < TRIES_TO_EVACUATE || (store_failed && now.ms < departure->deadline_ms))
        return;
    if (store_failed || departure->variables_error.code) {
        life_end(life, ENDING_LOST, failure->message);
        return;
    }
    departure->variables_error = *failure;
    life->next_save_ms = now.ms;
    life_stop_kernel(life);
}

static void stay(struct life *life, struct moment now, const struct failure *failure)
{
    struct departure *departure = &life->departure;
    if (life_is_asked_to_pause(life))
        life_refuse(life, failure);
    if (departure->kind == DEPARTURE_EVACUATE) {
        departure->failed_saves++;
        retry_evacuation(life, now, failure);
    } else if (departure->kind == DEPARTURE_MOVE) {
        departure->failed_saves++;
        departure->deadline_ms = NEVER;
        life->next_save_ms = now.ms + RETRY_MOVE_MS;
    } else if (departure->kind == DEPARTURE_GIVE_WAY && !departure->variables_error.code &&
               failure->code != FAILURE_UNAVAILABLE) {
        /* Try again with the files alone, or a variable that cannot be saved would hold a slot for ever. */
        departure->variables_error = *failure;
    } else {
        *departure = (struct departure){.kind = DEPARTURE_NONE};
        life->next_save_ms = now.ms + RETRY_PAUSE_MS;
    }
}

static void note_unsaved_variables(json_t *description, const char *why)
{
    json_t *reason = json_from_bytes(why, strlen(why));
    if (has_saved_variables(description))
        json_object_set_new(description, "why_older_variables", reason);
    else
        json_array_append_new(json_object_get(description, "skipped"),
                              json_pack("{ss so}", "name", "*", "reason", reason));
}

void departure_saved(struct life *life, struct moment now, json_t *description, const struct failure *failure)
{
    if (failure) {
        stay(life, now, failure);
        return;
    }
    const struct departure *departure = &life->departure;
    if (departure->variables_error.code)
        note_unsaved_variables(description, departure->variables_error.message);
    if (departure->kind == DEPARTURE_GIVE_WAY)
        json_object_set_new(description, "gave_way", json_true());
    bool moving = departure->kind >= DEPARTURE_MOVE && !life_is_asked_to_pause(life);
    life_keep_checkpoint(life, description, moving);
    if (!freezing_begin(life))
        life_end(life, moving ? ENDING_MOVED : ENDING_PAUSED, departure->reason);
}

static bool is_leaving(const struct life *life)
{
    return life_is_departing(life) && life_is_awake(life) && !life->config.is_child;
}

static bool is_at_rest(const struct life *life, const struct life_activity *activity)
{
    if (activity->busy || life->kernel == KERNEL_STARTING)
        return false;
    if (life_is_to_freeze(life) && activity->awake_children)
        return false;
    if (life->request != REQUEST_NONE)
        return life_is_asked_to_pause(life);
    /* A transfer or a command gets as long to finish as a cell does. */
    return life->departure.work == WORK_TOLD_TO_STOP || !activity->background_work;
}

/* An install can take minutes, and a session that is still being created has nothing to lose. */
static int64_t creation_deadline(const struct life *life)
{
    bool creating = life->state == LIFE_OPENING && life->config.origin == ORIGIN_NEW;
    return creating && life_is_departing(life) ? life->departure.deadline_ms : NEVER;
}

int64_t departure_deadline(const struct life *life, const struct life_activity *activity)
{
    if (!is_leaving(life))
        return creation_deadline(life);
    if (is_at_rest(life, activity))
        return life->next_save_ms;
    return life->departure.work == WORK_TOLD_TO_STOP ? NEVER : life->departure.deadline_ms;
}

static void begin_quieting(struct life *life)
{
    backup_cancel(life);
    bool files_only = life->departure.variables_error.code || life->request == REQUEST_PAUSE_FILES;
    life->scope = life->state == LIFE_READ_ONLY ? SAVE_NOTHING : files_only ? SAVE_FILES : SAVE_EVERYTHING;
    life->state = LIFE_QUIETING;
    life->departure.work = WORK_MAY_FINISH;
    /* An idle session has no calls to end, and what its commands have left running is frozen with it. */
    if (!life_is_to_freeze(life))
        life_do(life, DO_RELEASE_MODULES);
}

static void save_and_leave(struct life *life)
{
    if (life->scope == SAVE_NOTHING) {
        life_end(life, ENDING_PAUSED, life->departure.reason);
        return;
    }
    struct life_effect *save = life_do(life, DO_SAVE);
    save->flag = life->scope == SAVE_EVERYTHING;
    if (life->scope == SAVE_FILES && life->request != REQUEST_PAUSE_FILES)
        save->value = json_incref(life->checkpoint);
    life->state = LIFE_SAVING_TO_LEAVE;
}

void departure_tick(struct life *life, struct moment now, const struct life_activity *activity)
{
    struct departure *departure = &life->departure;
    if (now.ms >= creation_deadline(life)) {
        struct failure failure;
        failure_set(&failure, FAILURE_NO_CAPACITY, "The session had not started yet. %s", departure->reason);
        opening_fail(life, &failure);
    } else if (is_leaving(life) && departure->work == WORK_MAY_FINISH && now.ms >= departure->deadline_ms) {
        departure->work = WORK_TOLD_TO_STOP;
        life_do_text(life, DO_WIND_DOWN, departure->reason);
    } else if (is_leaving(life) && is_at_rest(life, activity) && now.ms >= life->next_save_ms) {
        /* A session takes no requests while its save is queued, so one that nobody asked for waits here. */
        if (activity->saves_queued && !life_is_asked_to_pause(life))
            life->next_save_ms = now.ms + TURN_POLL_MS;
        else
            begin_quieting(life);
    }
    if (life->state == LIFE_QUIETING && !activity->module_calls)
        save_and_leave(life);
}
