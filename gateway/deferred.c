#include "gateway/deferred.h"

#include <stdlib.h>

#include "kernelgate/memory.h"

struct deferred_queue {
    uv_idle_t idle; /* Active only while something waits. */
    TAILQ_HEAD(, deferred) waiting;
};

static void on_idle(uv_idle_t *idle)
{
    struct deferred_queue *queue = CONTAINER_OF(idle, struct deferred_queue, idle);

    /* What is queued meanwhile waits for the next turn, so that nothing can starve the sockets. */
    struct deferred end = {0};
    TAILQ_INSERT_TAIL(&queue->waiting, &end, link);
    for (;;) {
        struct deferred *next = TAILQ_FIRST(&queue->waiting);
        TAILQ_REMOVE(&queue->waiting, next, link);
        if (next == &end)
            break;
        void (*run)(struct deferred *) = next->run;
        next->run = NULL;
        run(next);
    }
    if (TAILQ_EMPTY(&queue->waiting))
        uv_idle_stop(idle);
}

struct deferred_queue *deferred_queue_new(uv_loop_t *loop)
{
    struct deferred_queue *queue = memory_new(sizeof *queue);
    uv_idle_init(loop, &queue->idle);
    TAILQ_INIT(&queue->waiting);
    return queue;
}

static void on_closed(uv_handle_t *handle)
{
    free(CONTAINER_OF(handle, struct deferred_queue, idle));
}

void deferred_queue_close(struct deferred_queue *queue)
{
    uv_close((uv_handle_t *)&queue->idle, on_closed);
}

void deferred_start(struct gateway *gateway, struct deferred *deferred,
                    void (*run)(struct deferred *deferred))
{
    if (deferred->run != NULL)
        return;
    deferred->run = run;
    TAILQ_INSERT_TAIL(&gateway->deferred->waiting, deferred, link);
    uv_idle_start(&gateway->deferred->idle, on_idle);
}

void deferred_cancel(struct gateway *gateway, struct deferred *deferred)
{
    if (deferred->run == NULL)
        return;
    deferred->run = NULL;
    TAILQ_REMOVE(&gateway->deferred->waiting, deferred, link);
}
