/*
 * `fork`: claim the new name, save the original, and open the copy from that checkpoint, which is the copy's
 * own. The original takes no other request meanwhile.
 */
#include "worker/life/internal.h"

void life_fork(struct life *life)
{
    assert(life->state == LIFE_READY && life_takes_requests(life) && !life->config.is_child);
    life->state = LIFE_CLAIMING_NAME;
    life->request = REQUEST_FORK;
    life_do(life, DO_CLAIM_NAME);
}

void life_name_claimed(struct life *life, const struct failure *failure)
{
    assert(life->state == LIFE_CLAIMING_NAME);
    life->state = failure ? LIFE_READY : LIFE_SAVING_FOR_COPY;
    if (failure)
        life_refuse(life, failure);
    else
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

void life_copy_opened(struct life *life, json_t *reply, const struct failure *failure)
{
    assert(life->state == LIFE_AWAITING_COPY || (life->state == LIFE_SAVING_FOR_COPY && failure));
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
}

void fork_tell_original(struct life *life, json_t *skipped, const struct failure *failure)
{
    if (life->config.origin != ORIGIN_FORK)
        return;
    part_from_original(life);
    struct life_effect *effect = life_do(life, DO_TELL_ORIGINAL);
    if (failure)
        effect->failure = *failure;
    else
        effect->value = json_pack("{ss sO}", "session", life->name, "skipped", skipped);
}

void life_open_copy(struct life *life, json_t *checkpoint, bool has_room)
{
    assert(life->state == LIFE_RESERVED);
    life_keep_checkpoint(life, checkpoint, false);
    life->state = LIFE_ASSIGNED;
    if (has_room) {
        life_open(life, false);
        return;
    }
    life_do(life, DO_DESCRIBE);
    fork_tell_original(life, json_object_get(checkpoint, "skipped"), NULL);
    life_end(life, ENDING_MOVED, "Its original's worker has no room for it.");
}

void life_close_copy(struct life *life, const char *reason)
{
    assert(life->config.origin == ORIGIN_FORK);
    part_from_original(life);
    life_close(life, reason);
}

void fork_abandon(struct life *life)
{
    if (life->state == LIFE_CLAIMING_NAME) {
        life_do(life, DO_CANCEL_CLAIM);
    } else if (life->request == REQUEST_FORK) {
        life_do_text(life, DO_CLOSE_COPY, "Its original ended before it could be copied.");
    } else {
        struct failure failure;
        failure_set(&failure, FAILURE_CONFLICT, "The copy '%s' was closed before it was ready.", life->name);
        fork_tell_original(life, NULL, &failure);
    }
}
