/* Carries out what the rules of a session's life have decided, and tells them what goes on in the session. */
#include <stdlib.h>

#include "kernelgate/log.h"
#include "kernelgate/metrics.h"
#include "kernelgate/text.h"
#include "worker/session/session.h"

static struct metric departures = {"kernelgate_sessions_left_total", "Sessions that left this worker.",
                                   "how"};

static bool is_in_use(const struct session *session)
{
    return session->calls.open > 0 || session->holds > 0 || machine_open_executions(session->machine) > 0 ||
           machine_open_prompts(session->machine) > 0;
}

struct life_activity lifecycle_activity(const struct session *session)
{
    struct life_activity activity = {
        .in_use = is_in_use(session),
        .busy = session->query || session->calls.policy_check || history_is_busy(session) ||
                machine_open_executions(session->machine) > 0 || session_has_busy_child(session),
        .cell_running = machine_running(session->machine) != NULL,
        .background_work = session->holds > 0 || !TAILQ_EMPTY(&session->calls.unapproved),
        .module_calls = session->calls.in_modules > 0,
        .backups_crowded = backups_are_crowded(session),
        .saves_queued = !checkpoints_can_save_now(session->worker->checkpoints)};
    for (struct session *child = LIST_FIRST(&session->children); child; child = LIST_NEXT(child, sibling)) {
        activity.in_use |= is_in_use(child);
        activity.background_work |= child->holds > 0;
        activity.module_calls |= child->calls.in_modules > 0 && life_is_awake(child->life);
        activity.awake_children |= life_state(child->life) != LIFE_FROZEN;
    }
    activity.parent_freezes = session->parent && life_is_to_freeze(session->parent->life);
    return activity;
}

void lifecycle_step(struct session *session)
{
    struct life_activity activity = lifecycle_activity(session);
    life_tick(session->life, session_now(session), &activity);
    lifecycle_run(session);
}

static void wind_down(struct session *session, const char *reason)
{
    for (struct session *child = LIST_FIRST(&session->children); child; child = LIST_NEXT(child, sibling))
        machine_wind_down(child->machine, session_now(session), reason);
    session_wake_children(session);
    machine_wind_down(session->machine, session_now(session), reason);
}

static void abort_cells(struct session *session, const char *reason)
{
    effects_cancel(session);
    output_flush(&session->output);
    machine_abort(session->machine, session_now(session), reason);
    effects_run(session);
}

static void release_own_modules(struct session *session)
{
    if (!session_has_ended(session))
        census_list_programs(session);
    for (size_t i = 0; worker_modules[i]; i++) {
        if (worker_modules[i]->release && session->sandbox)
            worker_modules[i]->release(session);
        session->module_data[i] = NULL;
    }
}

/* Its children write to the folder that is about to be saved. */
static void release_modules(struct session *session)
{
    release_own_modules(session);
    for (struct session *child = LIST_FIRST(&session->children); child; child = LIST_NEXT(child, sibling))
        if (life_is_awake(child->life))
            release_own_modules(child);
}

static void release(struct session *session, const struct life_effect *effect)
{
    static const struct {
        int log_level;
        enum bus_release how;
    } endings[] = {[ENDING_CLOSED] = {LOG_LEVEL_INFO, BUS_RELEASE_CLOSED},
                   [ENDING_PAUSED] = {LOG_LEVEL_INFO, BUS_RELEASE_PAUSED},
                   [ENDING_MOVED] = {LOG_LEVEL_INFO, BUS_RELEASE_MOVED},
                   [ENDING_LOST] = {LOG_LEVEL_ERROR, BUS_RELEASE_LOST},
                   [ENDING_FENCED] = {LOG_LEVEL_WARNING}};
    metric_add(&departures, effect->word, 1);
    char *farewell = text_format("session %s. %s", effect->word, effect->text);
    own_folder_leave(session, (enum life_ending)effect->number, endings[effect->number].log_level, farewell);
    free(farewell);
    if (effect->number != ENDING_FENCED)
        bus_session_release(session->bus, endings[effect->number].how);
    session->bus = NULL;
    notifications_end(session);
    census_end(session, NULL);
}

static void carry_out(struct session *session, const struct life_effect *effect)
{
    const struct failure *failure = effect->failure.code ? &effect->failure : NULL;
    switch (effect->type) {
    case DO_STATUS:
        events_status(session, effect->word, effect->text, effect->value);
        break;
    case DO_LOG:
        session_log(session, failure ? LOG_LEVEL_ERROR : LOG_LEVEL_INFO, "%s",
                    failure ? failure->message : effect->text);
        break;
    case DO_NOTICE:
        machine_add_notice(session->machine, (enum notice_topic)effect->number, effect->text);
        break;
    case DO_DROP_KERNEL_NOTICES:
        machine_drop_kernel_notices(session->machine);
        break;
    case DO_BUILD_SANDBOX:
        opening_build_sandbox(session);
        break;
    case DO_DROP_SANDBOX:
        opening_drop_sandbox(session);
        break;
    case DO_INSTALL:
        opening_install(session);
        break;
    case DO_RESTORE_FILES:
        restore_files(session, effect->value);
        break;
    case DO_RESTORE_VARIABLES:
        restore_variables(session, effect->value);
        break;
    case DO_SAVE:
        if (!effect->value || !backup_save_to_leave(session))
            save_begin(session, effect->flag);
        break;
    case DO_CANCEL_JOB:
        job_cancel(session);
        break;
    case DO_BACK_UP:
        backup_begin(session, effect->flag);
        break;
    case DO_CANCEL_BACKUP:
        backup_stop(session);
        break;
    case DO_SAVE_FAILED:
        save_failed(session, &effect->failure);
        break;
    case DO_KEEP_CHECKPOINT:
        save_keep(session, effect->value, effect->flag);
        break;
    case DO_DELETE_CHECKPOINT:
        checkpoint_delete(session->worker->checkpoints, effect->value);
        break;
    case DO_START_KERNEL:
        kernel_start(session);
        break;
    case DO_STOP_KERNEL:
        kernel_stop(session);
        break;
    case DO_APPLY_SETUP:
        setup_apply(session);
        break;
    case DO_SET_COUNT:
        machine_set_count(session->machine, effect->number);
        break;
    case DO_RUN_CELLS:
        machine_set_available(session->machine, session_now(session), !session->plain_sandbox);
        break;
    case DO_WIND_DOWN:
        wind_down(session, effect->text);
        break;
    case DO_ABORT_CELLS:
        abort_cells(session, effect->text);
        break;
    case DO_RELEASE_MODULES:
        release_modules(session);
        break;
    case DO_FREEZE:
        freezing_stop_processes(session);
        break;
    case DO_THAW:
        freezing_continue_processes(session);
        break;
    case DO_WAKE_CHILDREN:
        session_wake_children(session);
        break;
    case DO_RELEASE_FROZEN:
        freezing_release(session);
        break;
    case DO_FORGET_FROZEN:
        freezing_forget(session, effect->text);
        break;
    case DO_CLAIM_NAME:
        forking_begin(session);
        break;
    case DO_OPEN_COPY:
        forking_open_copies(session, effect->value);
        break;
    case DO_CLOSE_COPY:
        forking_end(session, effect->text);
        break;
    case DO_TELL_ORIGINAL:
        forking_tell_original(session, effect->value, failure);
        break;
    case DO_REPLY:
        if (effect->flag)
            json_object_set_new(effect->value, "expires_at", events_expiry(session));
        call_reply(&session->calls.blocking->call, json_incref(effect->value));
        break;
    case DO_REFUSE:
        call_refuse(&session->calls.blocking->call, failure);
        break;
    case DO_REFUSE_HELD:
        calls_refuse_held(session, failure);
        break;
    case DO_DISMISS_CALLS:
        history_abandon(session);
        calls_dismiss(session, failure);
        break;
    case DO_DESCRIBE:
        session_describe(session);
        break;
    case DO_DETACH:
        session_detach(session);
        break;
    case DO_CANCEL_PROMPTS:
        machine_cancel_prompts(session->machine, session_now(session));
        break;
    case DO_RELEASE:
        release(session, effect);
        break;
    }
}

void lifecycle_run(struct session *session)
{
    struct life_effect effect;
    while (life_take_effect(session->life, &effect)) {
        carry_out(session, &effect);
        life_effect_clear(&effect);
        session_wake(session);
    }
    own_folder_claim_if_due(session);
}
