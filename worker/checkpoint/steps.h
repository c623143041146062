/* The blocking work on a checkpoint. Each step has a thread, and touches only its `struct step`. */
#ifndef WORKER_CHECKPOINT_STEPS_H
#define WORKER_CHECKPOINT_STEPS_H

#include <stdbool.h>

#include "worker/checkpoint/part.h"

enum {
    CHECKPOINT_ID_SIZE = 48
};

struct step {
    struct store *store;
    atomic_bool stop;
    char id[CHECKPOINT_ID_SIZE];
    char *home;
    char *packages; /* Or NULL. A save frees it if the folder is empty. */
    int pipe;       /* To or from the kernel, non-blocking; or -1. The step closes it. */
    int64_t kernel_timeout_ms, max_variables_bytes;

    int64_t bytes, variables_bytes; /* Stored by a save. */
    int64_t piped_bytes;
    _Atomic int64_t kernel_waited_ms; /* In all. The loop reads it while the step runs. */
    bool kernel_silent;               /* The step ran out of time waiting for the kernel. */
    bool failed_first;                /* `failure` is the cause, and no result of setting `stop`. */
    struct failure failure;
};

/* An id holds the time at which it expires, so sweeping needs no record and finds abandoned saves. */
void checkpoint_make_id(char id[CHECKPOINT_ID_SIZE], int64_t expires_at_ms);
/* 0 for anything that is not a checkpoint's id. */
int64_t checkpoint_id_expiry_ms(const char *id);

void step_save(struct step *step);
void step_restore_files(struct step *step);
void step_feed_variables(struct step *step);
void step_delete(struct step *step);
void step_sweep(struct step *step);

#endif
