/*
 * Copies that go through a checkpoint. The original is saved once. A single copy takes that checkpoint as its
 * own. Several only load it, and it is deleted when the fork ends; but one that must move to another worker
 * needs its own, which is made from the stored one.
 */
#include "kernelgate/json.h"
#include "worker/session/forking.h"
#include "worker/session/saver.h"
#include "worker/volume/snapshot.h"

static struct checkpoint_folders folders_of(const struct fork *fork)
{
    struct checkpoint_folders folders = save_folders(fork->original);
    if (fork_mark(fork))
        folders.home = snapshot_folder(fork->home);
    return folders;
}

/* The save is noted in a copy's record, so that it is deleted if this worker dies. */
static struct checkpoint_job *save_for(struct fork_copy *place, struct link *link, const json_t *kept,
                                       checkpoint_done done, void *context)
{
    struct checkpoint_folders folders = folders_of(place->fork);
    struct checkpoint_job *job = checkpoint_save(place->fork->original->worker->checkpoints, NULL, link, kept,
                                                 &folders, done, context);
    if (place->session)
        bus_session_note_save(place->session->bus, checkpoint_describe_begun(job));
    return job;
}

static struct checkpoint_job *save_from(void *context, struct link *link, checkpoint_done done,
                                        void *done_context)
{
    return save_for(fork_find_copy(context, COPY_RESERVED), link, NULL, done, done_context);
}

static void on_saved(void *context, json_t *description, const struct failure *failure)
{
    struct fork *fork = context;
    fork->saver = NULL;
    if (description) {
        json_object_set_new(description, "count", json_integer(fork->cell_count));
        json_object_set_new(description, "seq", json_integer(0)); /* A copy's log starts empty. */
    }
    save_end(fork->original, description, failure);
}

void forking_save(struct session *original)
{
    struct fork *fork = original->fork.own;
    struct failure failure;
    if (!fork_mark(fork)) {
        census_begin(original, true);
        original->job = save_from(fork, original->link, on_saved, fork);
        return;
    }
    fork->saver = saver_start(original, fork->point,
                              &(struct saver_events){.save = save_from, .done = on_saved}, fork, &failure);
    if (!fork->saver)
        fork_fail(fork, &failure);
}

void forking_cancel_save(struct session *original)
{
    struct fork *fork = original->fork.own;
    if (!fork || fork->stage != FORK_SAVING)
        return;
    if (fork->saver)
        saver_cancel(fork->saver);
    checkpoint_cancel(original->job);
    fork->saver = NULL;
    original->job = NULL;
}

static void open_copy(struct fork_copy *place, json_t *checkpoint, enum copy_checkpoint use)
{
    place->stage = COPY_OPENING;
    place->borrows_checkpoint = use == CHECKPOINT_BORROWED;
    life_open_copy(place->session->life, checkpoint, use);
    lifecycle_run(place->session);
}

static void hand_out(struct fork *fork);

static void on_duplicated(void *context, json_t *description, const struct failure *failure)
{
    struct fork_copy *place = context;
    struct fork *fork = place->fork;
    fork->duplicating = NULL;
    if (failure) {
        fork_fail(fork, failure);
    } else if (!place->session) {
        checkpoint_delete(fork->original->worker->checkpoints, description);
    } else {
        json_object_update_missing(description, fork->shared_checkpoint);
        open_copy(place, description, CHECKPOINT_TO_MOVE_WITH);
        hand_out(fork);
    }
}

/* Each copy that leaves makes room for another. */
static void hand_out(struct fork *fork)
{
    for (struct fork_copy *place; !fork->failure.code && (place = fork_find_copy(fork, COPY_RESERVED));) {
        if (fork_excess(fork) > 0) {
            place->stage = COPY_OPENING;
            fork->duplicating = save_for(place, NULL, fork->shared_checkpoint, on_duplicated, place);
            return;
        }
        json_t *borrowed = json_copy(fork->shared_checkpoint);
        open_copy(place, borrowed, CHECKPOINT_BORROWED);
        json_decref(borrowed);
    }
}

void fork_saved_open_copies(struct fork *fork, json_t *checkpoint)
{
    size_t waiting = 0;
    for (size_t i = 0; i < fork->count; i++)
        waiting += fork->copies[i].stage == COPY_RESERVED;
    if (waiting == 1 && !fork->failure.code) {
        open_copy(fork_find_copy(fork, COPY_RESERVED), checkpoint,
                  fork_excess(fork) > 0 ? CHECKPOINT_TO_MOVE_WITH : CHECKPOINT_OWNED);
        return;
    }
    fork->shared_checkpoint = json_incref(checkpoint);
    hand_out(fork);
}

void fork_saved_stop(struct fork *fork)
{
    forking_cancel_save(fork->original);
    checkpoint_cancel(fork->duplicating);
    if (fork->shared_checkpoint)
        checkpoint_delete(fork->original->worker->checkpoints, fork->shared_checkpoint);
    json_decref(fork->shared_checkpoint);
}

void forking_note_restored(struct session *copy)
{
    if (!copy->fork.place || !copy->fork.place->borrows_checkpoint)
        return;
    /* Its next save must not build on pieces that are about to be deleted. */
    checkpoint_base_free(copy->base);
    copy->base = checkpoint_base_new(copy->worker->checkpoints);
    backup_note_copy(copy, copy->fork.place->fork->cell_count);
}
