/*
 * An inspection is one piece of the watchdog's blocking work on a sandbox: measuring it, killing its
 * processes or moving its threads. It runs on another thread, so it carries a copy of what it needs to know.
 */
#ifndef WORKER_LAUNCHER_INSPECTION_H
#define WORKER_LAUNCHER_INSPECTION_H

#include "kernelgate/deferred.h"
#include "worker/launcher/internal.h"

struct inspection {
    struct pool_job job;
    struct deferred delay;   /* Before a purge. */
    struct sandbox *sandbox; /* Held. The thread reads only its folders and limits, which do not change. */
    bool is_check;           /* Asked for by sandbox_check. */
    bool may_skip_walk, is_nested;
    bool wants_exact_memory;
    unsigned purges;             /* The sandbox's count when this began. */
    void (*done)(void *context); /* For sandbox_recount_disk. */
    void *context;
    pid_t *roots; /* Every process in the sandbox descends from one of these. */
    size_t root_count;
    pid_t init_pid, kernel_pid, inner_copy_pid;
    bool spares_kernel;          /* Of a purge. */
    struct kernel_points points; /* A copy, in which it fills in each `pid` that it finds. */
    bool may_weigh_points;
    bool copy_is_unnamed; /* So it may be counted as the session's. */

    struct folders_size folders;    /* The last walk's, until this inspection makes its own. */
    struct workspace_use workspace; /* Likewise. */
    bool walked_workspace;

    /* What it finds. */
    struct process_tree tree;
    int64_t memory_bytes, processes, disk_bytes;
    int64_t stored_bytes;       /* `disk_bytes` less what is in memory, plus the workspace's growth. */
    int64_t total_memory_bytes; /* In the quick sum, a page that forks share counts for each. */
    int64_t cpu_ms;             /* Of its processes so far, and of the children that they have waited for. */
    int runnable;
    int64_t dead;          /* Those of `processes` that only wait to die, or for their parent to notice. */
    int64_t points_bytes;  /* What only they hold, besides the standby's own. */
    int64_t weighing_ms;   /* How long that took to find, or -1 if they were not weighed. */
    bool points_unweighed; /* They may hold too much, but it was too soon to weigh them again. */
    int64_t standby_bytes, copy_bytes, copy_threads;
    uint64_t began_ms, took_ms;
};

struct inspection *inspection_new(struct sandbox *sandbox);
void inspection_free(struct inspection *inspection);
struct inspection *inspection_of(struct pool_job *job);

/* Jobs for the watchdog's threads. The last kills all but the kernel and its points. */
void inspect_memory(struct pool_job *job);
void inspect_disk(struct pool_job *job);
void kill_tree(struct pool_job *job);

#endif
