#include "gateway/hub/liveness.h"

bool liveness_observe(struct liveness *liveness, struct liveness_look look)
{
    if (liveness->presence == LIVENESS_UNSEEN)
        liveness->presence = LIVENESS_AWAITED;
    else if (look.beat != liveness->beat && look.beat > 0)
        liveness->presence = LIVENESS_PRESENT;
    bool counts =
        look.beat == liveness->beat && look.elapsed_ms <= look.timeout_ms / 2 && !look.redis_refuses_beats;
    liveness->silent_ms = counts ? liveness->silent_ms + look.elapsed_ms : 0;
    liveness->beat = look.beat;
    return liveness->silent_ms >= look.timeout_ms;
}

void liveness_note_outage(struct liveness *liveness)
{
    liveness->presence = LIVENESS_UNSEEN;
}
