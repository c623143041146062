/*
 * Unpacks parcels: the files that this session left on an earlier worker, which came back only after
 * the session had moved on. Those that differ go to `recovered/`. A parcel is settled only once they are in
 * a checkpoint; until then its sender keeps them, and offers it again.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernelgate/disk.h"
#include "kernelgate/json.h"
#include "kernelgate/log.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/folders/folders.h"
#include "worker/launcher/launcher.h"
#include "worker/session/session.h"
#include "worker/volume/record.h"
#include "worker/volume/recover.h"

enum {
    RETRY_MS = 30000,
    MAX_REMEMBERED = 1000,
};

struct unpacking {
    struct session *session; /* NULL once it has ended. */
    json_t *parcel;
    struct volume *incoming, *own; /* Both held. */
    struct checkpoint_base *base;
    struct checkpoint_job *job;
    uv_work_t work;
    int error;
    struct recovered recovered;
};

static void unpacking_free(struct unpacking *unpacking)
{
    checkpoint_base_free(unpacking->base);
    volume_release(unpacking->incoming);
    volume_release(unpacking->own);
    json_decref(unpacking->parcel);
    buffer_free(&unpacking->recovered.names);
    free(unpacking);
}

static void tell_user(struct session *session, const struct recovered *recovered,
                      const struct failure *failure)
{
    static const char intro[] =
        "A worker that this session had lost is back, with the files that it had there.";
    char *text = NULL;
    if (failure)
        text = text_format("%s They could not be brought back yet, and it will be tried again. %s", intro,
                           failure->message);
    else if (recovered->count > 0)
        text = text_format(
            "%s The session has run elsewhere since, so nothing was replaced. Those that differ, %zu in all, "
            "are now at: %s%s. Take from them what you need.",
            intro, recovered->count, recovered->names.data,
            recovered->named < recovered->count ? ", ..." : "");
    if (text)
        machine_add_notice(session->machine, NOTICE_OF_FILES, text);
    free(text);
}

/* `conflict` means that the parcel is at fault. */
static void finish(struct unpacking *unpacking, const struct failure *failure)
{
    struct session *session = unpacking->session;
    /* A save that has begun meanwhile may have missed some of the files. */
    bool stays = life_is_awake(session->life);
    if (failure)
        session_log(session, LOG_LEVEL_ERROR, "cannot recover files: %s", failure->message);
    if (stays)
        tell_user(session, &unpacking->recovered, failure);
    if (stays && (!failure || failure->code == FAILURE_CONFLICT))
        bus_session_settle_parcel(session->bus, unpacking->parcel, !failure);
    else
        json_object_set_new(session->recovery.ignored_until, json_get_text(unpacking->parcel, "id"),
                            json_integer(session_now(session).ms + (failure ? RETRY_MS : 0)));
    session->recovery.unpacking = NULL;
    backup_note_use(session);
    session_unhold(session);
    unpacking_free(unpacking);
    session_step(session);
}

static void finish_after(struct unpacking *unpacking, int error)
{
    struct failure failure;
    failure_set(&failure, FAILURE_UNAVAILABLE, "They could not be put in its folder: %s.", strerror(-error));
    finish(unpacking, error ? &failure : NULL);
}

static void move_in(uv_work_t *work)
{
    struct unpacking *unpacking = CONTAINER_OF(work, struct unpacking, work);
    if (unpacking->error)
        return;
    unpacking->error = recover_files(volume_home(unpacking->incoming), volume_own_home(unpacking->own),
                                     &unpacking->recovered);
    volume_note_unsynced_files(unpacking->own);
    if (unpacking->error == 0)
        unpacking->error = volume_sync(unpacking->own);
}

static void on_moved_in(uv_work_t *work, int status)
{
    struct unpacking *unpacking = CONTAINER_OF(work, struct unpacking, work);
    if (unpacking->session)
        finish_after(unpacking, unpacking->error);
    else
        unpacking_free(unpacking);
}

static void on_restored(void *context, json_t *result, const struct failure *failure)
{
    struct unpacking *unpacking = context;
    unpacking->job = NULL;
    if (failure || !life_is_awake(unpacking->session->life))
        finish(unpacking, failure);
    else
        uv_queue_work(unpacking->session->worker->loop, &unpacking->work, move_in, on_moved_in);
}

/* If not, errno says why. */
static bool has_room(const struct unpacking *unpacking)
{
    int64_t bytes = json_get_integer(unpacking->parcel, "bytes", 0);
    int fd = open(volume_home(unpacking->incoming), O_PATH | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool admits = disk_admits(fd, bytes, bytes);
    close(fd);
    errno = ENOSPC;
    return admits;
}

static void begin(struct session *session, json_t *parcel)
{
    struct worker *worker = session->worker;
    struct unpacking *unpacking = session->recovery.unpacking = memory_new(sizeof *unpacking);
    *unpacking = (struct unpacking){.session = session,
                                    .parcel = json_incref(parcel),
                                    .own = volume_hold(session->volume),
                                    .base = checkpoint_base_new(worker->checkpoints)};
    session_hold(session);
    unpacking->incoming = volume_open(worker->loop, launcher_volume_roots(worker->launcher));
    if (!unpacking->incoming || !has_room(unpacking)) {
        unpacking->error = -errno;
        uv_queue_work(worker->loop, &unpacking->work, move_in, on_moved_in);
        return;
    }
    folders_note_scratch(unpacking->incoming);
    unpacking->job = checkpoint_restore_files(
        unpacking->base, parcel, &(struct checkpoint_folders){.home = volume_home(unpacking->incoming)},
        on_restored, unpacking);
}

void recovery_add(struct session *session, json_t *parcel)
{
    struct recovery *recovery = &session->recovery;
    const char *id = json_get_text(parcel, "id");
    if (!id || session_now(session).ms < json_get_integer(recovery->ignored_until, id, 0))
        return;
    if (!recovery->waiting) {
        recovery->waiting = json_array();
        recovery->ignored_until = json_object();
    }
    if (json_object_size(recovery->ignored_until) >= MAX_REMEMBERED)
        json_object_clear(recovery->ignored_until);
    json_object_set_new(recovery->ignored_until, id, json_integer(NEVER));
    json_array_append(recovery->waiting, parcel);
    recovery->comes_first |= life_state(session->life) == LIFE_ASSIGNED;
    session_wake(session);
}

void recovery_step(struct session *session)
{
    struct recovery *recovery = &session->recovery;
    if (recovery->unpacking)
        return;
    if (json_array_size(recovery->waiting) == 0) {
        recovery->comes_first = false;
    } else if (life_state(session->life) == LIFE_READY) {
        begin(session, json_array_get(recovery->waiting, 0));
        json_array_remove(recovery->waiting, 0);
    }
}

bool recovery_holds_requests(const struct session *session)
{
    return session->recovery.comes_first && session->recovery.unpacking;
}

void recovery_free(struct session *session)
{
    struct unpacking *unpacking = session->recovery.unpacking;
    json_decref(session->recovery.waiting);
    json_decref(session->recovery.ignored_until);
    if (!unpacking)
        return;
    unpacking->session = NULL;
    if (unpacking->job) {
        checkpoint_cancel(unpacking->job);
        unpacking_free(unpacking);
    }
}
