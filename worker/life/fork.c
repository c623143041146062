/*
 * `fork`: claim the new names, and open the copies, either live or from a checkpoint of the original. A copy
 * that cannot be opened live waits for a checkpoint instead. The original takes no other request meanwhile.
 */
#include "worker/life/internal.h"

void life_fork(struct life *life)
{
    assert(life->state == LIFE_READY && life_takes_requests(life) && !life->config.is_child);
    life->state = LIFE_CLAIMING_NAME;
    life->request = REQUEST_FORK;
    life->saves_mark = false;
    life_do(life, DO_CLAIM_NAME);
}

void life_fork_live(struct life *life)
{
    assert(life->state == LIFE_CLAIMING_NAME);
    life->state = LIFE_AWAITING_COPY;
    life_do(life, DO_OPEN_COPY);
}

void life_fork_by_checkpoint(struct life *life, bool of_mark)
{
    assert(life->state == LIFE_CLAIMING_NAME || life->state == LIFE_AWAITING_COPY);
    life->state = LIFE_SAVING_FOR_COPY;
    life->saves_mark = of_mark;
    if (of_mark)
        backup_cancel(life);
    life_do(life, DO_SAVE)->flag = true;
}

void fork_saved(struct life *life, json_t *description, const struct failure *failure)
{
    if (failure) {
        life_refuse(life, failure);
        life_do_text(life, DO_CLOSE_COPY, failure->message);
        return;
    }
    life->state = LIFE_AWAITING_COPY;
    life_do(life, DO_OPEN_COPY)->value = json_incref(description);
}

void life_copies_opened(struct life *life, json_t *reply, const struct failure *failure)
{
    assert(life->state == LIFE_AWAITING_COPY || (life->request == REQUEST_FORK && failure));
    if (life->state == LIFE_SAVING_FOR_COPY)
        life_do(life, DO_CANCEL_JOB);
    life->state = LIFE_READY;
    if (failure)
        life_refuse(life, failure);
    else
        life_reply(life, json_incref(reply));
}

/* Once its original no longer waits for it, a copy is like any session that was resumed. */
static void part_from_original(struct life *life)
{
    life->config.origin = ORIGIN_PAUSED;
    if (life->borrows_checkpoint) {
        json_decref(life->checkpoint);
        life->checkpoint = NULL;
    }
    life->borrows_checkpoint = life->opens_live = false;
}

void fork_tell_original(struct life *life, json_t *skipped, const struct failure *failure)
{
    if (life->config.origin != ORIGIN_FORK)
        return;
    struct life_effect *effect = life_do(life, DO_TELL_ORIGINAL);
    if (failure)
        effect->failure = *failure;
    else
        effect->value = json_incref(skipped);
    part_from_original(life);
    if (!life->checkpoint)
        backup_hasten(life);
}

void life_open_copy(struct life *life, json_t *checkpoint, enum copy_checkpoint use)
{
    assert(life->state == LIFE_RESERVED);
    life->borrows_checkpoint = use == CHECKPOINT_BORROWED;
    if (life->borrows_checkpoint)
        life->checkpoint = json_incref(checkpoint);
    else
        life_keep_checkpoint(life, checkpoint, false);
    life->state = LIFE_ASSIGNED;
    if (use != CHECKPOINT_TO_MOVE_WITH) {
        life_open(life, false);
        return;
    }
    life_do(life, DO_DESCRIBE);
    fork_tell_original(life, json_object_get(checkpoint, "skipped"), NULL);
    life_end(life, ENDING_MOVED, "Its original's worker has no room for it.");
}

void life_open_live_copy(struct life *life)
{
    assert(life->state == LIFE_RESERVED);
    life->opens_live = true;
    life->state = LIFE_ASSIGNED;
    life_open(life, false);
}

bool fork_awaits_checkpoint_after(struct life *life, const struct failure *failure)
{
    if (!life->opens_live)
        return false;
    life->opens_live = false;
    life_stop_kernel(life);
    life->state = LIFE_RESERVED;
    life_do(life, DO_DROP_SANDBOX);
    life_do(life, DO_TELL_ORIGINAL)->failure = *failure;
    return true;
}

void life_close_copy(struct life *life, const char *reason)
{
    part_from_original(life);
    life_close(life, reason);
}

void fork_abandon(struct life *life)
{
    if (life->request == REQUEST_FORK)
        life_do_text(life, DO_CLOSE_COPY, "Its original ended before it could be copied.");
    else if (life->config.origin == ORIGIN_FORK)
        part_from_original(life);
}
