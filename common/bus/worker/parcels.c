/*
 * Settling a parcel deletes it and the folder that it came from. So that waits until a checkpoint with its
 * files is recorded, or the loss of this host would take files that were safe before they came here.
 */
#include "common/bus/worker/worker.h"
#include "kernelgate/bus_folders.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"

static void settle(const struct owned_session *session, const json_t *parcel, bool unpacked)
{
    struct redis_command command = bus_script(session->worker->bus, "settle_parcel");
    redis_add_text(&command, session->public.incarnation);
    redis_add_text(&command, json_get_text(parcel, "folder"));
    redis_add_text(&command, json_get_text(parcel, "id"));
    redis_add_integer(&command, unpacked);
    bus_call(session->worker->bus, &command, NULL, NULL);
}

void bus_session_settle_parcel(struct bus_session *public, json_t *parcel, bool unpacked)
{
    struct owned_session *session = CONTAINER_OF(public, struct owned_session, public);
    if (unpacked)
        json_array_append_new(session->unpacked, json_copy(parcel));
    else
        settle(session, parcel, false);
}

void parcels_note_save(struct owned_session *session, const json_t *begun)
{
    for (size_t i = 0; i < json_array_size(session->unpacked); i++)
        json_object_set(json_array_get(session->unpacked, i), "save", json_object_get(begun, "id"));
}

void parcels_note_checkpoint(struct owned_session *session, const json_t *checkpoint)
{
    for (size_t i = json_array_size(session->unpacked); i-- > 0;) {
        json_t *parcel = json_array_get(session->unpacked, i);
        if (json_equal(json_object_get(parcel, "save"), json_object_get(checkpoint, "id"))) {
            json_array_append(session->saved, parcel);
            json_array_remove(session->unpacked, i);
        }
    }
}

void parcels_settle_saved(struct owned_session *session, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!session->worker->closing)
            settle(session, json_array_get(session->saved, 0), true);
        json_array_remove(session->saved, 0);
    }
}
