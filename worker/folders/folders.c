/* The list of folders, and each one's way from a session's use to being kept or deleted. */
#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernelgate/clock.h"
#include "kernelgate/file.h"
#include "kernelgate/memory.h"
#include "kernelgate/metrics.h"
#include "kernelgate/text.h"
#include "worker/folders/internal.h"
#include "worker/sandbox/mounts.h"
#include "worker/volume/layers.h"
#include "worker/volume/leftovers.h"
#include "worker/volume/record.h"

enum {
    TICK_MS = 1000,
};

static struct metric kept_folders = {"kernelgate_kept_folders",
                                     "Folders that are kept for sessions that are not running here."};

void folder_log(const struct folder *folder, enum log_level level, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = text_vformat(format, arguments);
    va_end(arguments);
    log_write(level,
              json_pack("{sO* sO*}", "user", json_object_get(folder->record, "user"), "session",
                        json_object_get(folder->record, "session")),
              "%s", text);
    free(text);
}

static void write_record(struct folder *folder)
{
    int rv = volume_write_record(folder->volume, folder->record);
    if (rv != 0 && !folder->record_failed)
        folder_log(folder, LOG_LEVEL_ERROR, "cannot write down whose files are in %s: %s",
                   volume_place(folder->volume, VOLUME_HOME), strerror(-rv));
    folder->record_failed = rv != 0;
}

void folders_note_scratch(struct volume *volume)
{
    json_t *record = json_object();
    volume_write_record(volume, record);
    json_decref(record);
}

/* Takes both. */
static struct folder *folder_new(struct folders *folders, struct volume *volume, json_t *record)
{
    struct folder *folder = memory_new(sizeof *folder);
    *folder = (struct folder){.folders = folders, .volume = volume, .record = record};
    volume_keep(volume, true);
    TAILQ_INSERT_TAIL(&folders->list, folder, link);
    return folder;
}

void folder_lease(struct folder *folder, const json_t *checkpoint)
{
    folder->awaits_answer = false;
    if (folder->lease)
        checkpoint_base_free(folder->lease);
    folder->lease = checkpoint ? checkpoint_base_new(folder->folders->checkpoints) : NULL;
    if (checkpoint)
        checkpoint_base_adopt(folder->lease, checkpoint);
}

static void folder_free(struct folder *folder)
{
    folder_lease(folder, NULL);
    TAILQ_REMOVE(&folder->folders->list, folder, link);
    checkpoint_cancel(folder->packing);
    volume_release(folder->volume);
    json_decref(folder->record);
    json_decref(folder->parcel);
    free(folder->farewell);
    free(folder);
}

/* On disk too, so that a worker that dies before the files are gone does not offer them. */
static void disown(struct folder *folder)
{
    if (json_object_size(folder->record) > 0)
        folders_note_scratch(folder->volume);
    json_object_clear(folder->record);
    folder->record_failed = false;
    volume_keep(folder->volume, false);
}

void folder_free_if_unwanted(struct folder *folder)
{
    if (folder->state != FOLDER_UNWANTED || folder->users > 0 || folder->offer != OFFER_NONE)
        return;
    disown(folder);
    folder_free(folder);
}

void folder_drop(struct folder *folder)
{
    free(folder->farewell);
    folder->farewell = NULL;
    folder->state = FOLDER_UNWANTED;
    folder_free_if_unwanted(folder);
}

void folder_confirm(struct folder *folder)
{
    if (folder->farewell)
        folder_log(folder, LOG_LEVEL_INFO, "%s", folder->farewell);
    free(folder->farewell);
    folder->farewell = NULL;
    folder->was_recorded = true;
}

static void put_to_use(struct folder *folder)
{
    folder->state = FOLDER_IN_USE;
    if (folder->offer == OFFER_UNDER_WAY)
        folder->offer = OFFER_OUTDATED;
    free(folder->farewell);
    folder->farewell = NULL;
}

static const json_t *mark_of(const struct folder *folder)
{
    return json_object_get(json_object_get(folder->record, "details"), "folder");
}

/*
 * The session last ran in this folder, or did so later than Redis remembers. After Redis has lost writes, an
 * epoch can be used twice, so the time must agree. offer_folder.lua has the same rule.
 */
static bool is_newest(const struct folder *folder, const json_t *last)
{
    const json_t *own = mark_of(folder);
    return text_equal(json_get_text(last, "id"), volume_id(folder->volume)) ||
           (json_get_integer(own, "epoch", 0) > json_get_integer(last, "epoch", 0) &&
            json_get_integer(own, "at", 0) > json_get_integer(last, "at", 0));
}

static bool is_held_by(const struct folder *folder, const json_t *checkpoint)
{
    const char *id = json_get_text(json_object_get(folder->record, "checkpoint"), "id");
    return id && text_equal(id, json_get_text(checkpoint, "id")) &&
           !json_get_flag(checkpoint, "recorded_late", false);
}

struct folder *folders_take(struct folders *folders, const struct bus_session *session, const json_t *last,
                            const json_t *checkpoint, const json_t *mounts)
{
    struct folder *best = NULL;
    for (struct folder *folder = TAILQ_FIRST(&folders->list), *next; folder; folder = next) {
        next = TAILQ_NEXT(folder, link);
        if (folder->state != FOLDER_KEPT ||
            !text_equal(json_get_text(folder->record, "incarnation"), session->incarnation))
            continue;
        if (is_held_by(folder, checkpoint)) {
            folder_confirm(folder);
            folder_drop(folder);
            continue;
        }
        folder->is_unfit |= mounts_meet_link(mounts, volume_home(folder->volume));
        if (!folder->is_unfit && !folder->is_outdated && is_newest(folder, last) &&
            (!best || is_newest(folder, mark_of(best))))
            best = folder;
    }
    if (best) {
        best->users++;
        folder_lease(best, checkpoint);
        put_to_use(best);
    }
    return best;
}

struct folder *folders_add(struct folders *folders, struct volume *volume, bool was_restored)
{
    struct folder *folder =
        folder_new(folders, volume_hold(volume),
                   json_pack("{ss* ss*}", "outside", volume_is_outside(volume) ? volume_home(volume) : NULL,
                             "restored_in_boot", was_restored ? folders->boot_id : NULL));
    folder->users = 1;
    if (was_restored)
        volume_note_unsynced_files(volume);
    return folder;
}

void folder_put_back(struct folder *folder)
{
    if (!folder)
        return;
    assert(folder->users > 0);
    folder->users--;
    folder_free_if_unwanted(folder);
}

struct volume *folder_volume(const struct folder *folder)
{
    return folder->volume;
}

json_t *folder_new_mark(const struct folder *folder, const struct bus_session *session)
{
    return json_pack("{ss sI sI}", "id", volume_id(folder->volume), "epoch",
                     (json_int_t)bus_session_epoch(session), "at", (json_int_t)clock_unix_ms());
}

void folder_claim(struct folder *folder, const struct bus_session *session, bool lacks_dependencies)
{
    put_to_use(folder);
    folder_lease(folder, NULL);
    folder->was_recorded = false;
    json_object_del(folder->record, "checkpoint");
    json_object_update_new(folder->record, bus_session_identity(session));
    json_object_set_new(folder->record, "lacks_dependencies", json_boolean(lacks_dependencies));
    write_record(folder);
}

bool folder_lacks_dependencies(const struct folder *folder)
{
    return json_get_flag(folder->record, "lacks_dependencies", false);
}

void folder_close(struct folder *folder)
{
    assert(folder->users > 0);
    disown(folder);
    folder_drop(folder);
}

void folder_keep(struct folder *folder)
{
    volume_note_unsynced_files(folder->volume);
    folder->state = FOLDER_KEPT;
    folder->offer_at_ms = 0;
}

static void on_release_settled(void *context, bool confirmed)
{
    struct folder *folder = context;
    assert(folder->state == FOLDER_LEAVING);
    folder->state = FOLDER_KEPT;
    folder->offer_whole = !confirmed;
    folder->offer_at_ms = uv_now(folder->folders->loop) + (confirmed ? REDIS_SYNC_MS : 0);
    if (confirmed)
        folder_confirm(folder);
    else
        volume_note_unsynced_files(folder->volume);
}

void folder_leave_saved(struct folder *folder, struct bus_session *session, json_t *checkpoint,
                        const char *farewell)
{
    assert(folder->state == FOLDER_IN_USE);
    folder->state = FOLDER_LEAVING;
    folder->farewell = text_copy(farewell);
    json_object_update_new(folder->record, bus_session_identity(session));
    json_object_set(folder->record, "checkpoint", checkpoint);
    write_record(folder);
    bus_session_await_release(session, on_release_settled, folder);
}

static void on_tick(uv_timer_t *timer)
{
    struct folders *folders = timer->data;
    size_t kept = 0;
    bool awaits_answers = false;
    for (struct folder *folder = TAILQ_FIRST(&folders->list); folder; folder = TAILQ_NEXT(folder, link)) {
        kept += folder->state == FOLDER_KEPT;
        awaits_answers |= folder->awaits_answer;
        if (folder->record_failed)
            write_record(folder);
        if (uv_now(folders->loop) >= folder->offer_at_ms)
            offering_begin(folder);
    }
    folders->kept_count = kept;
    checkpoints_hold_sweeps(folders->checkpoints, awaits_answers);
    metric_set(&kept_folders, NULL, (double)kept);
    syncing_begin(folders);
}

void folders_offer_all(struct folders *folders, struct bus_worker *bus)
{
    folders->bus = bus;
    for (struct folder *folder = TAILQ_FIRST(&folders->list); folder; folder = TAILQ_NEXT(folder, link)) {
        folder->offer_whole = !folder->is_outdated;
        offering_begin(folder);
    }
}

bool folders_await_redis(const struct folders *folders)
{
    for (struct folder *folder = TAILQ_FIRST(&folders->list); folder; folder = TAILQ_NEXT(folder, link))
        if (folder->farewell)
            return true;
    return false;
}

static void take_on(void *context, const char *id)
{
    struct folders *folders = context;
    json_t *record = volume_read_record(folders->roots, id);
    if (json_get_integer(record, "format", 0) != VOLUME_RECORD_FORMAT || !json_get_text(record, "session")) {
        json_decref(record);
        return;
    }
    struct volume *volume =
        volume_reopen(folders->loop, folders->roots, id, json_get_text(record, "outside"));
    struct folder *folder = folder_new(folders, volume, record);
    /* If the power went before the files of a checkpoint were on disk, that checkpoint is the better copy. */
    const char *boot = json_get_text(record, "restored_in_boot");
    if (boot && !volume_files_were_synced(volume)) {
        folder->is_unfit = !text_equal(boot, folders->boot_id);
        if (!folder->is_unfit)
            volume_note_unsynced_files(volume);
    }
    folder->is_unfit |= volume_is_incomplete(volume);
    folder->state = FOLDER_KEPT;
    folder->awaits_answer = true;
    checkpoints_hold_sweeps(folders->checkpoints, true);
    folder_log(folder, LOG_LEVEL_INFO, "found a session's files in %s", volume_place(volume, VOLUME_HOME));
}

struct folders *folders_open(uv_loop_t *loop, const struct volume_roots *roots,
                             struct checkpoints *checkpoints)
{
    struct folders *folders = memory_new(sizeof *folders);
    *folders = (struct folders){.loop = loop, .roots = roots, .checkpoints = checkpoints};
    TAILQ_INIT(&folders->list);
    struct buffer boot_id = {0};
    if (file_read("/proc/sys/kernel/random/boot_id", &boot_id) == 0)
        snprintf(folders->boot_id, sizeof folders->boot_id, "%.36s", boot_id.data);
    buffer_free(&boot_id);
    leftovers_each(roots->homes, take_on, folders);
    uv_timer_init(loop, &folders->timer);
    folders->timer.data = folders;
    uv_timer_start(&folders->timer, on_tick, TICK_MS, TICK_MS);
    return folders;
}

static void on_timer_closed(uv_handle_t *timer)
{
    free(timer->data);
}

size_t folders_close(struct folders *folders)
{
    size_t unconfirmed = 0;
    for (struct folder *folder = TAILQ_FIRST(&folders->list), *next; folder; folder = next) {
        next = TAILQ_NEXT(folder, link);
        assert(folder->users == 0 && folder->offer == OFFER_NONE && folder->state != FOLDER_LEAVING);
        unconfirmed += folder->farewell != NULL;
        if (folder->farewell)
            folder_log(
                folder, LOG_LEVEL_ERROR,
                "session not saved: Redis did not confirm its checkpoint. Its files stay in %s, and it "
                "can resume when a worker starts with this state folder.",
                volume_place(folder->volume, VOLUME_HOME));
        else if (folder->was_recorded)
            folder_drop(folder);
    }
    syncing_finish(folders);
    for (struct folder *folder = TAILQ_FIRST(&folders->list), *next; folder; folder = next) {
        next = TAILQ_NEXT(folder, link);
        folder_free(folder);
    }
    uv_close((uv_handle_t *)&folders->timer, on_timer_closed);
    return unconfirmed;
}
