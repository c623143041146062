/*
 * Opening a session: a sandbox, then its files or its packages, then a kernel, then its variables. A new
 * session that fails at any step is closed, and an older one goes back to how it was. If its checkpoint will
 * not load here, it opens read-only. The cause may pass, so only a `restart` gives that checkpoint up.
 */
#include <stdlib.h>
#include <string.h>

#include "worker/life/internal.h"

static bool is_at(const struct life *life, enum opening_step step)
{
    return life->state == LIFE_OPENING && life->step == step;
}

static bool restores_variables(const struct life *life)
{
    return life->checkpoint && life->request != REQUEST_RESTART;
}

/* It was frozen, and has been placed where its processes are not. A child has nothing else. */
static bool is_child_without_processes(const struct life *life)
{
    return life->config.is_child && life->config.origin == ORIGIN_PAUSED;
}

void life_open(struct life *life, bool for_restart)
{
    assert(life->state == LIFE_ASSIGNED);
    life->state = LIFE_OPENING;
    life->step = OPENING_SANDBOX;
    life->request = for_restart ? REQUEST_RESTART : REQUEST_NONE;
    if (is_child_without_processes(life)) {
        life_close(life, "Its parent session has ended or paused.");
        return;
    }
    life_announce(life, "starting", NULL, for_restart ? json_pack("{sb}", "restarted", true) : NULL);
    life_do(life, DO_BUILD_SANDBOX);
}

void opening_fail(struct life *life, const struct failure *failure)
{
    static const enum life_ending endings[] = {[ORIGIN_NEW] = ENDING_CLOSED,
                                               [ORIGIN_PAUSED] = ENDING_PAUSED,
                                               [ORIGIN_LOST] = ENDING_LOST,
                                               [ORIGIN_FORK] = ENDING_CLOSED};
    if (fork_awaits_checkpoint_after(life, failure))
        return;
    enum life_ending ending = endings[life->config.origin];
    fork_tell_original(life, NULL, failure);
    if (life->request != REQUEST_NONE)
        life_refuse(life, failure);
    life_do(life, DO_REFUSE_HELD)->failure = *failure;
    life_end(life, ending, failure->message);
}

/* Leaves a notice, and gives its text to free. */
static char *tell_of_older_variables(struct life *life)
{
    char *undone = undone_tell(life);
    char *message = text_format("This session had to pause, and its newest variables could not be saved; the "
                                "files were. %s %s",
                                undone_why_older_variables(life), undone);
    life_notify(life, NOTICE_OF_KERNEL, "%s", message);
    free(undone);
    return message;
}

/* Adds the checkpoint's age to `resumed`, and gives what must be said about a loss, or NULL. */
static char *describe_return(struct life *life, struct moment now)
{
    bool was_lost = life->config.origin == ORIGIN_LOST;
    if (life->state == LIFE_READ_ONLY)
        return text_copy(life->load_error.message);
    if (life->undone && life->request != REQUEST_RESTART)
        undone_describe(life);
    if (restores_variables(life)) {
        int64_t saved_at = json_get_integer(life->checkpoint, "created_at", 0);
        double age_s = (double)(now.unix_ms - saved_at) / 1000;
        json_object_set_new(life->resumed, "checkpoint_at", json_integer(saved_at));
        json_object_set_new(life->resumed, "checkpoint_age_s", json_real(age_s));
        if (was_lost) {
            char *undone = undone_tell(life);
            char *message = text_format("Resumed from a checkpoint that is %.0f s old. %s %s", age_s, undone,
                                        losses_tell_of_files(life));
            free(undone);
            return message;
        }
        if (undone_why_older_variables(life))
            return tell_of_older_variables(life);
    }
    if (was_lost && !life->checkpoint)
        return text_format("There was no checkpoint, so the session starts with no variables. %s",
                           losses_tell_of_files(life));
    return life->config.has_last_files ? text_copy(losses_tell_of_files(life)) : NULL;
}

static void finish(struct life *life, struct moment now, enum life_state state, json_t *restored)
{
    bool is_new = life->config.origin == ORIGIN_NEW;
    char *reason = NULL;
    life->state = state;
    if (!is_new) {
        life->resumed = restored ? json_copy(restored) : json_pack("{s[]}", "skipped");
        reason = describe_return(life, now);
        losses_tell(life, now);
    }
    life_announce(life, "ready", is_new ? losses_tell_of_expiry(life, now) : reason,
                  json_copy(life->resumed));
    if (reason)
        json_object_set_new(life->resumed, "message", json_from_bytes(reason, strlen(reason)));
    free(reason);
    life_do_text(life, DO_LOG, is_new ? "session created" : "session resumed");
    life_touch(life, now);
    if (state == LIFE_READY)
        life_do(life, DO_RUN_CELLS);
    fork_tell_original(life, json_object_get(life->resumed, "skipped"), NULL);

    /* Whoever sent a `restart` expects the files to be kept, and must first hear that not all came back. */
    if (life->request == REQUEST_RESTART && state == LIFE_READ_ONLY)
        life_refuse(life, &life->load_error);
    else if (life->request == REQUEST_RESTART)
        life_reply(life, NULL);
}

void opening_fall_back_to_files(struct life *life, struct moment now, const char *cause)
{
    if (life->config.origin == ORIGIN_FORK) {
        struct failure failure;
        failure_set(&failure, FAILURE_CONFLICT, "The copy could not be loaded. %s", cause);
        opening_fail(life, &failure);
        return;
    }
    life_do(life, DO_CANCEL_JOB);
    life_stop_kernel(life);
    failure_set(&life->load_error, FAILURE_CONFLICT, "The session could not be restored. %s", cause);
    failure_hint(&life->load_error,
                 "Its checkpoint is kept, and the files that came back can be read. `resume` tries again; "
                 "`restart` gives the checkpoint up, and goes on with those files and no variables.");
    finish(life, now, LIFE_READ_ONLY, NULL);
}

/* `conflict` means that the checkpoint is at fault. Any other failure is the store's or the host's. */
static void restore_failed(struct life *life, struct moment now, const struct failure *failure)
{
    if (failure->code == FAILURE_CONFLICT)
        opening_fall_back_to_files(life, now, failure->message);
    else
        opening_fail(life, failure);
}

static void start_kernel(struct life *life, struct moment now)
{
    life->step = OPENING_KERNEL;
    life_start_kernel(life, now);
}

void life_sandbox_built(struct life *life, struct moment now, bool must_install,
                        const struct failure *failure)
{
    assert(is_at(life, OPENING_SANDBOX));
    if (failure) {
        opening_fail(life, failure);
    } else if (life->checkpoint) {
        life->step = OPENING_FILES;
        life_do(life, DO_RESTORE_FILES)->value = json_incref(life->checkpoint);
    } else if (must_install) {
        life->step = OPENING_PACKAGES;
        life_do(life, DO_INSTALL);
    } else {
        start_kernel(life, now);
    }
}

void life_installed(struct life *life, struct moment now, const struct failure *failure)
{
    assert(is_at(life, OPENING_PACKAGES));
    if (failure)
        opening_fail(life, failure);
    else
        start_kernel(life, now);
}

void life_files_restored(struct life *life, struct moment now, const struct failure *failure)
{
    assert(is_at(life, OPENING_FILES));
    if (failure)
        restore_failed(life, now, failure);
    else
        start_kernel(life, now);
}

void opening_kernel_ready(struct life *life, struct moment now)
{
    assert(is_at(life, OPENING_KERNEL));
    if (!restores_variables(life)) {
        finish(life, now, LIFE_READY, NULL);
        return;
    }
    life->step = OPENING_VARIABLES;
    life_do(life, DO_RESTORE_VARIABLES)->value = json_incref(life->checkpoint);
}

void life_variables_restored(struct life *life, struct moment now, json_t *result,
                             const struct failure *failure)
{
    assert(is_at(life, OPENING_VARIABLES));
    if (failure) {
        restore_failed(life, now, failure);
        return;
    }
    life_do(life, DO_SET_COUNT)->number = json_get_integer(life->checkpoint, "count", 0);
    finish(life, now, LIFE_READY, result);
}

json_t *life_describe_resume(const struct life *life)
{
    return life->resumed ? json_copy(life->resumed) : json_pack("{s[]}", "skipped");
}
