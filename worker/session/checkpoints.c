/* Saves and restores a session when the rules of its life say so, and tells them how it went. */
#include <assert.h>

#include "kernelgate/json.h"
#include "kernelgate/log.h"
#include "kernelgate/metrics.h"
#include "worker/link/link.h"
#include "worker/session/keeping.h"
#include "worker/session/session.h"
#include "worker/volume/record.h"

static struct metric saves = {"kernelgate_checkpoints_total", "Checkpoints that were attempted.", "outcome"};

struct checkpoint_folders save_folders(const struct session *session)
{
    return (struct checkpoint_folders){volume_own_home(session->volume), volume_packages(session->volume)};
}

void save_end(struct session *session, json_t *description, const struct failure *failure)
{
    session->job = NULL;
    if (!failure) {
        metric_add(&saves, "ok", 1);
        json_object_set(description, "environment", json_object_get(session->options, "environment"));
        if (machine_has_deferred_dependencies(session->machine))
            json_object_set_new(description, "dependencies_deferred", json_true());
    }
    census_end(session, description);
    life_saved(session->life, session_now(session), description, failure);
    session_step(session);
}

static void on_saved(void *session, json_t *description, const struct failure *failure)
{
    if (!failure)
        backup_note_save(session, description);
    save_end(session, description, failure);
}

struct checkpoint_job *save_own(struct session *session, struct link *link, const json_t *kept,
                                checkpoint_done done, void *context)
{
    struct checkpoint_folders folders = save_folders(session);
    checkpoint_base_set_ttl(session->base, keeping_ttl_s(session));
    struct checkpoint_job *job =
        checkpoint_save(session->worker->checkpoints, session->base, link, kept, &folders, done, context);
    bus_session_note_save(session->bus, checkpoint_describe_begun(job));
    return job;
}

void save_begin(struct session *session, bool with_variables)
{
    assert(!session->job);
    if (session->fork.own) {
        forking_save(session);
        return;
    }
    census_begin(session, with_variables);
    session->job = save_own(session, with_variables ? session->link : NULL, NULL, on_saved, session);
}

void save_failed(struct session *session, const struct failure *failure)
{
    metric_add(&saves, "failed", 1);
    session_log(session, LOG_LEVEL_ERROR, "checkpoint failed: %s", failure->message);
    /* Their new cells were held back while this session was leaving. */
    session_wake_children(session);
}

void save_keep(struct session *session, json_t *description, bool with_prompts)
{
    if (machine_knows_secret(session->machine))
        json_object_set_new(description, "after_secret", json_true());
    if (with_prompts) {
        json_object_set_new(description, "prompts", machine_export_prompts(session->machine));
        notifications_export(session, description);
    }
    bus_session_set_checkpoint(session->bus, json_incref(description));
    /* After a power cut the folder is preferred to this checkpoint, so it must hold no less. */
    if (session->volume && !session_has_ended(session))
        volume_note_unsynced_files(session->volume);
}

static void on_files_restored(void *context, json_t *result, const struct failure *failure)
{
    struct session *session = context;
    session->job = NULL;
    if (json_get_flag(life_checkpoint(session->life), "dependencies_deferred", false))
        machine_defer_dependencies(session->machine, json_object_get(session->options, "dependencies"));
    /* The answer itself is never saved, but what code made of it may be. */
    if (json_get_flag(life_checkpoint(session->life), "after_secret", false))
        machine_note_secret(session->machine);
    life_files_restored(session->life, session_now(session), failure);
    session_step(session);
}

void restore_files(struct session *session, const json_t *description)
{
    assert(!session->job);
    /* A folder that was kept is newer than the checkpoint's. */
    struct checkpoint_folders folders =
        own_folder_kept(session) ? (struct checkpoint_folders){0} : save_folders(session);
    session->job = checkpoint_restore_files(session->base, description, &folders, on_files_restored, session);
}

static void on_variables_restored(void *context, json_t *result, const struct failure *failure)
{
    struct session *session = context;
    session->job = NULL;
    if (!failure) {
        backup_note_return(session);
        forking_note_restored(session);
    }
    if (failure && link_is_dying(session->link))
        return; /* The rules hear of the death, and may try again. */
    life_variables_restored(session->life, session_now(session), result, failure);
    session_step(session);
}

void restore_variables(struct session *session, const json_t *description)
{
    assert(!session->job);
    backup_note_restore(session, description);
    session->job = checkpoint_restore_variables(session->base, description, session->link,
                                                on_variables_restored, session);
}

void job_cancel(struct session *session)
{
    if (session->job)
        checkpoint_cancel(session->job);
    session->job = NULL;
}
