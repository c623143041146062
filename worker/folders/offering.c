/*
 * Asks Redis what is to become of a kept folder, and does it. No answer, or one that knows nothing of the
 * session, deletes nothing. A folder that was sent as a parcel stays until its session has unpacked that.
 */
#include <stdlib.h>
#include <sys/param.h>

#include "kernelgate/clock.h"
#include "kernelgate/text.h"
#include "worker/folders/internal.h"
#include "worker/volume/layers.h"
#include "worker/volume/leftovers.h"
#include "worker/volume/tree.h"

enum {
    OFFER_INTERVAL_MS = 1500,
    MS_PER_KEPT_FOLDER = 20, /* Many folders are each offered less often. */
    FIRST_REPACK_MS = 2000,
    MAX_REPACK_DOUBLINGS = 11,
};

static void on_packed(void *context, json_t *description, const struct failure *failure)
{
    struct folder *folder = context;
    folder->packing = NULL;
    if (failure) {
        folder_log(folder, LOG_LEVEL_ERROR,
                   "The session has run elsewhere, and its files in %s cannot be sent to it yet. %s",
                   volume_place(folder->volume, VOLUME_HOME), failure->message);
        return;
    }
    folder->parcel = json_copy(description);
    json_object_set_new(folder->parcel, "folder", json_string(volume_id(folder->volume)));
    offering_begin(folder);
}

static void send_parcel(struct folder *folder)
{
    uint64_t now = uv_now(folder->folders->loop);
    if (folder->packing || now < folder->pack_at_ms || !volume_has_one_holder(folder->volume))
        return;
    if (tree_is_empty(volume_own_home(folder->volume))) {
        folder_drop(folder);
        return;
    }
    folder->pack_at_ms =
        now + ((uint64_t)FIRST_REPACK_MS << MIN(folder->parcels_begun, MAX_REPACK_DOUBLINGS));
    folder->parcels_begun++;
    folder->packing = checkpoint_save(folder->folders->checkpoints, NULL, NULL, NULL,
                                      &(struct checkpoint_folders){.home = volume_own_home(folder->volume)},
                                      on_packed, folder);
}

static void set_aside(struct folder *folder)
{
    char *why = text_format("Redis has lost the session '%s' of %s, and another has its name",
                            json_get_text(folder->record, "session"), json_get_text(folder->record, "user"));
    bool is_safe = folder->users == 0 && volume_has_one_holder(folder->volume) &&
                   leftovers_set_aside(folder->folders->roots, volume_id(folder->volume), why);
    free(why);
    if (is_safe)
        folder_drop(folder);
}

static void follow(struct folder *folder, const char *outcome)
{
    /* A session that ran elsewhere is restored by the worker that has it, and not from this older record. */
    folder->is_outdated |= text_equal(outcome, "send") || text_equal(outcome, "sent");
    folder->offer_whole =
        (text_equal(outcome, "missing") || text_equal(outcome, "nameless")) && !folder->is_outdated;
    if (folder->parcel && text_equal(outcome, "drop"))
        checkpoint_delete(folder->folders->checkpoints, folder->parcel);
    if (text_equal(outcome, "drop") || text_equal(outcome, "sent")) {
        json_decref(folder->parcel);
        folder->parcel = NULL;
    }
    if (text_equal(outcome, "drop"))
        folder_drop(folder);
    else if (text_equal(outcome, "send") && !folder->parcel)
        send_parcel(folder);
    else if (text_equal(outcome, "nameless"))
        set_aside(folder);
}

static void on_answered(void *context, json_t *result, const struct failure *failure)
{
    struct folder *folder = context;
    bool counts = folder->offer == OFFER_UNDER_WAY && !failure;
    folder->offer = OFFER_NONE;
    if (!counts || folder->state != FOLDER_KEPT) {
        folder_free_if_unwanted(folder);
        return;
    }
    /* A release that Redis carried out can go unconfirmed, if the connection broke. */
    if (json_get_flag(result, "recorded", false))
        folder_confirm(folder);
    bool is_current = text_equal(json_get_text(result, "outcome"), "current");
    /* Redis has lost that checkpoint, or took it late and wants the folder kept beside it. */
    if (is_current)
        folder->was_recorded = false;
    if (!is_current || folder->awaits_answer || json_object_get(result, "checkpoint"))
        folder_lease(folder, json_object_get(result, "checkpoint"));
    follow(folder, json_get_text(result, "outcome"));
}

void offering_begin(struct folder *folder)
{
    struct folders *folders = folder->folders;
    if (!folders->bus || folder->state != FOLDER_KEPT || folder->offer != OFFER_NONE)
        return;
    json_t *checkpoint = json_object_get(folder->record, "checkpoint");
    struct bus_offer offer = {.folder = volume_id(folder->volume),
                              .identity = folder->record,
                              .checkpoint = checkpoint,
                              .is_stored = json_get_integer(checkpoint, "expires_at", 0) > clock_unix_ms(),
                              .was_recorded = folder->was_recorded,
                              .is_unfit = folder->is_unfit,
                              .is_whole = folder->offer_whole,
                              .parcel = folder->parcel};
    if (bus_offer_folder(folders->bus, &offer, on_answered, folder))
        folder->offer = OFFER_UNDER_WAY;
    folder->offer_at_ms =
        uv_now(folders->loop) + OFFER_INTERVAL_MS + folders->kept_count * MS_PER_KEPT_FOLDER;
}
