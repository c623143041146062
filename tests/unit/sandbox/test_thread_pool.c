/* The watchdog's threads. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <unistd.h>

#include "kernelgate/memory.h"
#include "worker/launcher/thread_pool.h"

static struct thread_pool *pool;
static struct pool_job jobs[50];
static size_t run_count, done_count;
static uv_work_t blockers[4]; /* As many as libuv has threads. */
static uv_sem_t unblock;

static void block(uv_work_t *work)
{
    uv_sem_wait(&unblock);
}

static void run(struct pool_job *job)
{
    run_count++;
}

static void on_done(struct pool_job *job)
{
    assert_ptr_equal(job, &jobs[done_count]);
    if (++done_count < COUNT_OF(jobs))
        return;
    thread_pool_close(pool);
    for (size_t i = 0; i < COUNT_OF(blockers); i++)
        uv_sem_post(&unblock);
}

static void jobs_run_in_order_while_libuvs_threads_are_all_busy(void **state)
{
    uv_loop_t loop = {0};
    assert_int_equal(uv_loop_init(&loop), 0);
    assert_int_equal(uv_sem_init(&unblock, 0), 0);
    for (size_t i = 0; i < COUNT_OF(blockers); i++)
        uv_queue_work(&loop, &blockers[i], block, NULL);
    pool = thread_pool_new(&loop, 1);
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        thread_pool_submit(pool, &jobs[i], run, on_done);
    assert_int_equal(done_count, 0);
    alarm(60); /* A job that waited for libuv would wait for ever. */
    uv_run(&loop, UV_RUN_DEFAULT);
    assert_int_equal(run_count, COUNT_OF(jobs));
    assert_int_equal(done_count, COUNT_OF(jobs));
    assert_int_equal(uv_loop_close(&loop), 0);
    uv_sem_destroy(&unblock);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(jobs_run_in_order_while_libuvs_threads_are_all_busy)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
