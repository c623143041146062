/*
 * Work for a loop's next turn, and the completion rule that it serves. Every call that takes a callback for
 * its outcome follows this rule:
 *
 *   - It either fails at once, by its return value, and never calls back; or it is accepted.
 *   - An accepted call calls back exactly once, on the loop's thread, and never before it has returned. An
 *     outcome that is known at once waits in a `struct deferred`.
 *   - Cancelling the call by its handle means that it does not call back, though its work may still happen.
 *     The handle is dead once it is cancelled or its callback begins. Cancelling NULL does nothing.
 *   - Closing the object that took the call ends the call too. That object's header says whether it is
 *     cancelled or fails.
 *
 * Deferred work runs in the order it was started, and keeps the loop alive until then. There is nothing to
 * set up or close, but it uses `loop->data`, which uv_loop_init() does not clear: zero the loop first.
 */
#ifndef KERNELGATE_DEFERRED_H
#define KERNELGATE_DEFERRED_H

#include <sys/queue.h>
#include <uv.h>

/* Embed it, zeroed, in what it works on, and cancel it before freeing that. Its members are private. */
struct deferred {
    struct deferred_queue *queue; /* NULL unless it is waiting. */
    void (*run)(struct deferred *deferred);
    TAILQ_ENTRY(deferred) link;
};

/* Does nothing if it is waiting already. `run` may start it again, or free it. */
void deferred_start(uv_loop_t *loop, struct deferred *deferred, void (*run)(struct deferred *deferred));
/* Does nothing unless it is waiting. */
void deferred_cancel(struct deferred *deferred);

#endif
