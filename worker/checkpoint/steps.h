/* The blocking work on a checkpoint. Each step has a thread, and touches only its `struct step`. */
#ifndef WORKER_CHECKPOINT_STEPS_H
#define WORKER_CHECKPOINT_STEPS_H

#include <stdbool.h>

#include "worker/checkpoint/inventory.h"
#include "worker/checkpoint/pool.h"

struct step {
    struct pool pool; /* Its `id` is the checkpoint's, in either format. It points to `stop` and `failure`. */
    atomic_bool stop;
    char *home;     /* Or NULL. */
    char *packages; /* Or NULL. A save frees it if the folder is empty. */
    int pipe;       /* To or from the kernel, non-blocking; or -1. The step closes it. */
    int64_t kernel_timeout_ms, max_variables_bytes;
    struct checkpoint_id kept;              /* The checkpoint whose variables a save keeps, if any. */
    struct inventory *previous[PART_KINDS]; /* What a save builds on. Each is held, or NULL. */
    int64_t expires_at_ms;
    bool renews; /* The pool needs a lease to last until then. */

    struct inventory
        *inventories[PART_KINDS];     /* Of the parts that it saved or restored. Each is held, or NULL. */
    int64_t bytes, written;           /* What a save holds, and how much it added to the store. */
    json_t *unsettled;                /* See tree.h. */
    int64_t variables_bytes;          /* Taken from the kernel, or given to it. */
    _Atomic int64_t kernel_waited_ms; /* In all. The loop reads it while the step runs. */
    bool kernel_silent;               /* The step ran out of time waiting for the kernel. */
    bool failed_first;                /* `failure` is the cause, and no result of setting `stop`. */
    struct failure failure;
};

/* Frees what it points to. */
void step_free(struct step *step);

void step_save(struct step *step);
void step_restore_files(struct step *step);
void step_feed_variables(struct step *step);

/* See pool.h. */
void step_renew(struct step *step);
void step_prune(struct step *step);
void step_abandon(struct step *step);
void step_delete(struct step *step);
void step_sweep(struct step *step);

#endif
