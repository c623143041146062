/* What checkpoint.c, which plans jobs, shares with job.c, which runs them. */
#ifndef WORKER_CHECKPOINT_JOB_H
#define WORKER_CHECKPOINT_JOB_H

#include <sys/queue.h>

#include "kernelgate/deferred.h"
#include "worker/checkpoint/checkpoint.h"
#include "worker/checkpoint/steps.h"

enum job_kind {
    JOB_SAVE,
    JOB_RESTORE,
    JOB_RENEW,
    JOB_DELETE,
    JOB_KINDS,
};

enum job_state {
    JOB_WAITING,  /* For a slot. */
    JOB_STEPPING, /* Its step is running. */
    JOB_STEPPED,  /* Its step has ended, and the kernel may still have to reply. */
    JOB_ENDED,
};

struct checkpoint_job {
    TAILQ_ENTRY(checkpoint_job) entry;
    struct checkpoints *checkpoints;
    void (*run)(struct step *step); /* NULL if there is nothing to do but report. */
    struct step step;
    enum job_kind kind;
    enum job_state state;
    bool has_slot;
    bool is_delayed; /* It waits for `deadline` before it waits for a slot. */
    uv_thread_t thread;
    uv_async_t thread_ended;
    struct deferred no_thread; /* Ends a step that got no thread. */
    /* Looks for a slow kernel while the step runs, and then bounds the wait for the kernel's reply. */
    uv_timer_t deadline;

    struct link *kernel;      /* Or NULL. */
    struct link_query *query; /* While the kernel's reply is awaited. */
    bool careful;             /* This is a second load, which skips the variables that fail. */
    json_t *reply;
    struct failure kernel_failure;

    struct checkpoint_base *base; /* Or NULL. It may be gone once the job is cancelled. */
    json_t *description;  /* Of what is being restored, or of the checkpoint whose variables a save keeps. */
    checkpoint_done done; /* NULL once cancelled, and for deletions. */
    void *context;
};

struct checkpoints {
    uv_loop_t *loop;
    const struct settings *settings;
    struct store *store;
    uv_timer_t sweep_timer;
    TAILQ_HEAD(, checkpoint_job) jobs; /* Those that have not ended, oldest first. */
    LIST_HEAD(, checkpoint_base) bases;
    int format;
    int slots_taken[JOB_KINDS];
    int references; /* One for each job that is not yet freed, and one for the timer. */
    bool closing, sweeping, sweeps_held, deletions_held;
};

/* Fill in its step, and then call jobs_start_waiting. */
struct checkpoint_job *job_new(struct checkpoints *checkpoints, enum job_kind kind,
                               void (*run)(struct step *step), checkpoint_done done, void *context);
void jobs_start_waiting(struct checkpoints *checkpoints);
void job_start_deleting(struct checkpoints *checkpoints, void (*run)(struct step *step),
                        const struct checkpoint_id *id, uint64_t delay_ms);
void checkpoints_release(struct checkpoints *checkpoints);

#endif
