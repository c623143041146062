/* The inside of struct checkpoint_base, which checkpoint.h explains. It is used on the loop's thread only. */
#ifndef WORKER_CHECKPOINT_BASE_H
#define WORKER_CHECKPOINT_BASE_H

#include <sys/queue.h>

#include "worker/checkpoint/steps.h"

struct checkpoint_base {
    LIST_ENTRY(checkpoint_base) entry;
    struct checkpoints *checkpoints;
    struct checkpoint_job *renewal; /* Or NULL. */
    double ttl_s;

    struct checkpoint_id id; /* Of the checkpoint last saved or restored, if there is one. */
    int64_t expires_at_ms;   /* Its pool lasts at least until then. */
    struct inventory *inventories[PART_KINDS]; /* Of that very checkpoint. Each is held, or NULL. */
};

/* Gives `save` its id and its expiry, and what it may build on. Set its `kept` first. `base` may be NULL. */
void base_plan_save(const struct checkpoint_base *base, struct step *save, int format, int64_t keep_ms);
/* When a new lease should end, or 0 if the pool needs none yet. */
int64_t base_renewal_ms(const struct checkpoint_base *base, int64_t keep_ms);
/* Takes on the step's checkpoint and inventories: those of a save that worked, or of any restore. */
void base_learn(struct checkpoint_base *base, const struct step *step);
void base_forget(struct checkpoint_base *base);

#endif
