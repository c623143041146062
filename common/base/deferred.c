#include "kernelgate/deferred.h"

#include <assert.h>
#include <stdlib.h>

#include "kernelgate/memory.h"

/* A loop has one only while work waits, so that whoever closes the loop need not know of it. */
struct deferred_queue {
    uv_idle_t idle;
    TAILQ_HEAD(, deferred) waiting;
};

static void on_closed(uv_handle_t *handle)
{
    free(CONTAINER_OF(handle, struct deferred_queue, idle));
}

static void on_idle(uv_idle_t *idle)
{
    struct deferred_queue *queue = CONTAINER_OF(idle, struct deferred_queue, idle);
    assert(idle->loop->data == queue);

    /* Work that these callbacks start goes behind `end` and waits a turn, so it cannot starve the sockets. */
    struct deferred end = {0};
    TAILQ_INSERT_TAIL(&queue->waiting, &end, link);
    for (;;) {
        struct deferred *next = TAILQ_FIRST(&queue->waiting);
        TAILQ_REMOVE(&queue->waiting, next, link);
        if (next == &end)
            break;
        next->queue = NULL;
        next->run(next);
    }
    if (TAILQ_EMPTY(&queue->waiting)) {
        idle->loop->data = NULL;
        uv_close((uv_handle_t *)idle, on_closed);
    }
}

static struct deferred_queue *queue_of(uv_loop_t *loop)
{
    if (!loop->data) {
        struct deferred_queue *queue = memory_new(sizeof *queue);
        TAILQ_INIT(&queue->waiting);
        uv_idle_init(loop, &queue->idle);
        uv_idle_start(&queue->idle, on_idle);
        loop->data = queue;
    }
    return loop->data;
}

void deferred_start(uv_loop_t *loop, struct deferred *deferred, void (*run)(struct deferred *deferred))
{
    if (deferred->queue)
        return;
    deferred->queue = queue_of(loop);
    deferred->run = run;
    TAILQ_INSERT_TAIL(&deferred->queue->waiting, deferred, link);
}

void deferred_cancel(struct deferred *deferred)
{
    if (!deferred->queue)
        return;
    TAILQ_REMOVE(&deferred->queue->waiting, deferred, link);
    deferred->queue = NULL;
}
