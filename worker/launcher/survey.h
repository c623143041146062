/* The watchdog's slow work. It runs in libuv's pool, on a copy of what it needs to know. */
#ifndef WORKER_LAUNCHER_SURVEY_H
#define WORKER_LAUNCHER_SURVEY_H

#include "worker/launcher/internal.h"

struct survey {
    uv_work_t work;
    struct sandbox *sandbox; /* Held. The pool reads only its folders and limits, which do not change. */
    bool is_check;           /* Asked for by sandbox_check. */
    bool may_skip_walk;
    unsigned purges;             /* The sandbox's count when this began. */
    void (*done)(void *context); /* For sandbox_recount_disk. */
    void *context;
    pid_t *roots;
    size_t root_count;
    pid_t first_pid, kernel_pid, inner_standby_pid;

    struct folders_size folders; /* The last walk's, until this survey makes its own. */

    struct census census;
    int64_t memory_bytes, processes, disk_bytes;
    int64_t stored_bytes; /* The part of `disk_bytes` that is not in memory. */
    int runnable;
    bool memory_exact;
    pid_t standby_pid;
    int64_t standby_bytes;
    uint64_t began_ms, took_ms;
};

struct survey *survey_new(struct sandbox *sandbox);
void survey_free(struct survey *survey);

/* Each of these is a uv_work_cb. */
void survey_memory(uv_work_t *work);
void survey_disk(uv_work_t *work);
/* Kills everything but the kernel and its standby. */
void survey_purge(uv_work_t *work);

#endif
