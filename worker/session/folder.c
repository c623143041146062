/* Ties a session to the folder that holds the only copy of its newest files. */
#include "kernelgate/json.h"
#include "kernelgate/text.h"
#include "worker/folders/folders.h"
#include "worker/session/session.h"
#include "worker/volume/layers.h"

void own_folder_find(struct session *session, const struct bus_assignment *from)
{
    struct own_folder *own = &session->folder;
    /* A worker of an earlier version leaves no mark, so it may have run the session until just now. */
    own->last = json_incref(json_object_get(from->details, "folder"));
    if (!own->last)
        own->last =
            json_pack("{sI}", "epoch", (json_int_t)(from->details ? bus_session_epoch(session->bus) - 1 : 0));
    if (!session->is_new)
        own->entry = folders_take(session->worker->folders, session->bus, own->last, from->checkpoint,
                                  json_object_get(session->options, "mounts"));
    own->was_kept = own->entry != NULL;
}

bool own_folder_has_last_files(const struct session *session, const struct bus_assignment *from,
                               bool was_lost)
{
    if (was_lost)
        return session->folder.was_kept || json_get_text(session->options, "workspace");
    /* Redis thinks it paused. Unless its checkpoint was only recorded late, Redis has lost a later stay. */
    return session->folder.was_kept && !json_get_flag(from->checkpoint, "recorded_late", false);
}

struct volume *own_folder_kept(const struct session *session)
{
    return session->folder.was_kept ? folder_volume(session->folder.entry) : NULL;
}

bool own_folder_is_busy(const struct session *session)
{
    return own_folder_kept(session) && !volume_has_one_holder(own_folder_kept(session));
}

void own_folder_claim_if_due(struct session *session)
{
    struct own_folder *own = &session->folder;
    enum life_state state = life_state(session->life);
    if (own->is_claimed || session->parent || (state != LIFE_READY && state != LIFE_RESTARTING))
        return;
    if (!own->entry)
        own->entry =
            folders_add(session->worker->folders, session->volume, life_checkpoint(session->life) != NULL);
    own->is_claimed = true;
    json_decref(own->last);
    own->last = folder_new_mark(own->entry, session->bus);
    session_describe(session);
    folder_claim(own->entry, session->bus, machine_has_deferred_dependencies(session->machine));
}

void own_folder_leave(struct session *session, enum life_ending ending, int log_level, const char *farewell)
{
    struct own_folder *own = &session->folder;
    /* A session that has worked here pauses or moves only with a checkpoint of all that it has. */
    if (own->is_claimed && (ending == ENDING_PAUSED || ending == ENDING_MOVED)) {
        folder_leave_saved(own->entry, session->bus, life_checkpoint(session->life), farewell);
    } else if (own->is_claimed && ending != ENDING_CLOSED) {
        session_log(session, log_level, "%s Its files stay in %s, for when it resumes.", farewell,
                    volume_place(session->volume, VOLUME_HOME));
        session->worker->unsaved_sessions += session->worker->stopping;
        folder_keep(own->entry);
    } else {
        session_log(session, log_level, "%s", farewell);
        if (own->entry && ending == ENDING_CLOSED)
            folder_close(own->entry);
        else if (own->entry)
            folder_keep(own->entry);
    }
    own->is_claimed = false;
}

void own_folder_free(struct session *session)
{
    folder_put_back(session->folder.entry);
    json_decref(session->folder.last);
}
