/* Work for the loop's next turn: the way to call someone back without doing so under their feet. */
#ifndef GATEWAY_DEFERRED_H
#define GATEWAY_DEFERRED_H

#include <sys/queue.h>

#include "gateway/gateway.h"

/* Embed it, zeroed, in what it works on. */
struct deferred {
    void (*run)(struct deferred *deferred); /* NULL unless it is queued. */
    TAILQ_ENTRY(deferred) link;
};

struct deferred_queue *deferred_queue_new(uv_loop_t *loop);
/* Frees it on the loop's next turn. */
void deferred_queue_close(struct deferred_queue *queue);

/* Does nothing if it is queued already. */
void deferred_start(struct gateway *gateway, struct deferred *deferred,
                    void (*run)(struct deferred *deferred));
void deferred_cancel(struct gateway *gateway, struct deferred *deferred);

#endif
