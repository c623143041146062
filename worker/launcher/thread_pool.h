/*
 * Threads for the watchdog's blocking work. libuv's pool has four for the whole worker, and a session could
 * fill those with file requests and folder removals, and so put off its own measurement.
 */
#ifndef WORKER_LAUNCHER_THREAD_POOL_H
#define WORKER_LAUNCHER_THREAD_POOL_H

#include <sys/queue.h>
#include <uv.h>

struct thread_pool;
struct pool_job;

typedef void pool_callback(struct pool_job *job);

/* Embed it in what it works on. Its members are private. */
struct pool_job {
    pool_callback *run, *done;
    STAILQ_ENTRY(pool_job) link;
};

/* The threads start now, since none could once a session had used up the host's. NULL with errno. */
struct thread_pool *thread_pool_new(uv_loop_t *loop, int thread_count);
/* Calls `run` on a thread, oldest job first, and then `done` on the loop. `done` may free or resubmit it. */
void thread_pool_submit(struct thread_pool *pool, struct pool_job *job, pool_callback *run,
                        pool_callback *done);
/* Call it when no job is left, which includes from the last one's `done`. It accepts NULL. */
void thread_pool_close(struct thread_pool *pool);

#endif
