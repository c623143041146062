/*
 * Work for a loop's next turn: the way to call someone back without doing so from inside their own call.
 * Work runs in the order it was started, and keeps the loop alive until then. There is nothing to set up or
 * close. This module owns `loop->data`, which uv_loop_init() leaves as it is: zero the loop before that.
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
