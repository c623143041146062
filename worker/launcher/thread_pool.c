#include "worker/launcher/thread_pool.h"

#include <assert.h>
#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>

#include "kernelgate/memory.h"

STAILQ_HEAD(job_list, pool_job);

struct thread_pool {
    uv_async_t has_finished;
    int job_count;   /* Submitted, and `done` not yet called. */
    uv_mutex_t lock; /* Guards the two lists and `closing`. */
    uv_cond_t has_waiting;
    struct job_list waiting, finished;
    bool closing;
    int thread_count;
    uv_thread_t threads[];
};

static void run_thread(void *argument)
{
    struct thread_pool *pool = argument;
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    uv_mutex_lock(&pool->lock);
    while (!pool->closing) {
        struct pool_job *job = STAILQ_FIRST(&pool->waiting);
        if (!job) {
            uv_cond_wait(&pool->has_waiting, &pool->lock);
            continue;
        }
        STAILQ_REMOVE_HEAD(&pool->waiting, link);
        uv_mutex_unlock(&pool->lock);
        job->run(job);
        uv_mutex_lock(&pool->lock);
        STAILQ_INSERT_TAIL(&pool->finished, job, link);
        uv_async_send(&pool->has_finished);
    }
    uv_mutex_unlock(&pool->lock);
}

static void on_finished(uv_async_t *async)
{
    struct thread_pool *pool = async->data;
    struct job_list finished = STAILQ_HEAD_INITIALIZER(finished);
    uv_mutex_lock(&pool->lock);
    STAILQ_CONCAT(&finished, &pool->finished);
    uv_mutex_unlock(&pool->lock);
    for (struct pool_job *job = STAILQ_FIRST(&finished), *next; job; job = next) {
        next = STAILQ_NEXT(job, link);
        pool->job_count--;
        job->done(job);
    }
}

struct thread_pool *thread_pool_new(uv_loop_t *loop, int thread_count)
{
    struct thread_pool *pool = memory_new(sizeof *pool + thread_count * sizeof pool->threads[0]);
    STAILQ_INIT(&pool->waiting);
    STAILQ_INIT(&pool->finished);
    uv_mutex_init(&pool->lock);
    uv_cond_init(&pool->has_waiting);
    uv_async_init(loop, &pool->has_finished, on_finished);
    pool->has_finished.data = pool;
    for (; pool->thread_count < thread_count; pool->thread_count++) {
        int error = uv_thread_create(&pool->threads[pool->thread_count], run_thread, pool);
        if (error != 0) {
            thread_pool_close(pool);
            errno = -error;
            return NULL;
        }
    }
    return pool;
}

void thread_pool_submit(struct thread_pool *pool, struct pool_job *job, pool_callback *run,
                        pool_callback *done)
{
    assert(!pool->closing);
    *job = (struct pool_job){run, done};
    pool->job_count++;
    uv_mutex_lock(&pool->lock);
    STAILQ_INSERT_TAIL(&pool->waiting, job, link);
    uv_mutex_unlock(&pool->lock);
    uv_cond_signal(&pool->has_waiting);
}

static void on_closed(uv_handle_t *async)
{
    free(async->data);
}

void thread_pool_close(struct thread_pool *pool)
{
    if (!pool)
        return;
    assert(pool->job_count == 0 && !pool->closing);
    uv_mutex_lock(&pool->lock);
    pool->closing = true;
    uv_mutex_unlock(&pool->lock);
    uv_cond_broadcast(&pool->has_waiting);
    for (int i = 0; i < pool->thread_count; i++)
        uv_thread_join(&pool->threads[i]);
    uv_cond_destroy(&pool->has_waiting);
    uv_mutex_destroy(&pool->lock);
    uv_close((uv_handle_t *)&pool->has_finished, on_closed);
}
