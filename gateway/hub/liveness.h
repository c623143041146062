/* Whether a worker is alive, judged from one gateway's looks at its heartbeat. Pure. */
#ifndef GATEWAY_HUB_LIVENESS_H
#define GATEWAY_HUB_LIVENESS_H

#include <stdbool.h>
#include <stdint.h>

struct liveness {
    int64_t beat;
    uint64_t silent_ms;
    /*
     * After an outage Redis may show a beat from before it. A worker restores its sessions before it beats
     * again, so they are known to be back only when the beat has been seen once and then seen to change.
     */
    enum {
        LIVENESS_PRESENT,
        LIVENESS_UNSEEN,
        LIVENESS_AWAITED
    } presence;
};

#define LIVENESS_NEW ((struct liveness){.beat = -1})

struct liveness_look {
    int64_t beat;
    uint64_t timeout_ms; /* The worker's own. */
    uint64_t elapsed_ms; /* Since Redis answered the look before. */
    bool redis_refuses_beats;
};

/*
 * True if the worker is dead: its beat has stayed the same for a whole timeout. The count starts again after
 * a long time between looks, as when Redis or this process was stopped, and while Redis takes no heartbeats,
 * because the worker may then be silent through no fault of its own.
 */
bool liveness_observe(struct liveness *liveness, struct liveness_look look);
void liveness_note_outage(struct liveness *liveness);

#endif
