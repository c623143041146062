/*
 * Runs checkpoint jobs. A job has a step, which works on the store from a thread, and often a query, which
 * the kernel answers; a pipe joins the two, and the job ends when both have. The threads are not libuv's
 * pool, where a few large checkpoints would hold up every session's files.
 *
 * A job needs one of a few slots to start, so that a draining worker does not save every session at once.
 * Saves, restores, renewals and deletions each have their own slots. A job that is kept waiting by its kernel
 * gives up its slot and runs on, so that one session's stuck pickling code holds up no other session.
 */
#include "worker/checkpoint/job.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "kernelgate/json.h"
#include "kernelgate/log.h"
#include "kernelgate/memory.h"
#include "worker/checkpoint/base.h"
#include "worker/checkpoint/description.h"
#include "worker/link/link.h"

enum {
    SLOTS_PER_KIND = 8,
    SLOW_KERNEL_MS = 500,
    PIPE_BYTES = 1 << 20,
    MAX_JOBS_WHILE_HELD = 10000,
};

void checkpoints_release(struct checkpoints *checkpoints)
{
    assert(checkpoints->references > 0);
    if (--checkpoints->references > 0)
        return;
    assert(TAILQ_EMPTY(&checkpoints->jobs));
    store_free(checkpoints->store);
    free(checkpoints);
}

static void on_job_closed(uv_handle_t *handle)
{
    struct checkpoint_job *job = CONTAINER_OF(handle, struct checkpoint_job, deadline);
    checkpoints_release(job->checkpoints);
    json_decref(job->reply);
    json_decref(job->description);
    step_free(&job->step);
    free(job);
}

static void on_async_closed(uv_handle_t *handle)
{
    uv_close((uv_handle_t *)&CONTAINER_OF(handle, struct checkpoint_job, thread_ended)->deadline,
             on_job_closed);
}

static const struct failure *job_failure(struct checkpoint_job *job)
{
    struct step *step = &job->step;
    /* The store refused the worker's credentials. `unauthorized` would tell the user that theirs are wrong.
     */
    if (step->failure.code == FAILURE_UNAUTHORIZED)
        step->failure.code = FAILURE_UNAVAILABLE;
    if (step->failure.code && (step->failed_first || !job->kernel_failure.code))
        return &step->failure;
    if (!job->kernel_failure.code && job->run == step_save && job->kernel &&
        json_get_integer(job->reply, "bytes", -1) != step->variables_bytes)
        failure_set(&job->kernel_failure, FAILURE_CONFLICT, "The kernel did not send all of its variables.");
    return job->kernel_failure.code ? &job->kernel_failure : NULL;
}

static json_t *job_result(const struct checkpoint_job *job)
{
    if (job->run == step_save)
        return description_new(&job->step, job->kernel ? job->reply : job->description);
    return json_pack("{so}", "skipped", description_skipped(job->description, job->reply));
}

static void job_end_if_ready(struct checkpoint_job *job)
{
    assert(job->state != JOB_ENDED);
    if (job->state == JOB_STEPPING || job->query)
        return;
    assert(!job->has_slot);
    uv_timer_stop(&job->deadline);
    const struct failure *failure = job_failure(job);
    if (!failure && job->done && !job->careful && job->run == step_feed_variables &&
        json_get_flag(job->reply, "retry", false)) {
        job->careful = true;
        job->state = JOB_WAITING;
        jobs_start_waiting(job->checkpoints);
        return;
    }

    bool began = job->state == JOB_STEPPED;
    job->state = JOB_ENDED;
    TAILQ_REMOVE(&job->checkpoints->jobs, job, entry);
    uv_close((uv_handle_t *)&job->thread_ended, on_async_closed);
    if (job->run == step_save && began && (failure || !job->done))
        job_start_deleting(job->checkpoints, step_abandon, &job->step.pool.id, 0);
    if (job->run == step_sweep)
        job->checkpoints->sweeping = false;
    if (job->done && job->base && job->run && (!failure || job->kind == JOB_RESTORE))
        base_learn(job->base, &job->step);
    if (job->done) {
        json_t *result = failure ? NULL : job_result(job);
        job->done(job->context, result, failure);
        json_decref(result);
    } else if (failure && !job->step.stop) {
        log_warning("old checkpoints could not be deleted: %s", failure->message);
    }
}

static void on_kernel_reply(void *argument, json_t *reply, const struct failure *failure)
{
    struct checkpoint_job *job = argument;
    assert(job->query);
    job->query = NULL;
    json_decref(job->reply);
    job->reply = json_incref(reply);
    if (failure) {
        job->kernel_failure = *failure;
        if (failure->code == FAILURE_UNAVAILABLE)
            job->kernel_failure.code = FAILURE_CONFLICT;
        job->step.stop = true;
    }
    job_end_if_ready(job);
}

static void cancel_query(struct checkpoint_job *job)
{
    link_query_cancel(job->query);
    job->query = NULL;
}

static void on_kernel_silent(uv_timer_t *timer)
{
    struct checkpoint_job *job = CONTAINER_OF(timer, struct checkpoint_job, deadline);
    cancel_query(job);
    link_interrupt(job->kernel); /* Or the session's next cell would wait behind the query. */
    failure_set(&job->kernel_failure, FAILURE_CONFLICT,
                "The kernel did not finish with its variables within store.kernel_timeout_s.");
    job_end_if_ready(job);
}

static void give_up_slot(struct checkpoint_job *job)
{
    job->checkpoints->slots_taken[job->kind] -= job->has_slot;
    assert(job->checkpoints->slots_taken[job->kind] >= 0);
    job->has_slot = false;
    uv_timer_stop(&job->deadline);
}

static void on_kernel_check_due(uv_timer_t *timer)
{
    struct checkpoint_job *job = CONTAINER_OF(timer, struct checkpoint_job, deadline);
    if (job->step.kernel_waited_ms < SLOW_KERNEL_MS)
        return;
    give_up_slot(job);
    jobs_start_waiting(job->checkpoints);
}

static void end_step(struct checkpoint_job *job)
{
    struct checkpoints *checkpoints = job->checkpoints;
    assert(job->state == JOB_STEPPING);
    job->state = JOB_STEPPED;
    give_up_slot(job);
    if (job->query)
        uv_timer_start(&job->deadline, on_kernel_silent,
                       job->step.kernel_silent ? 0 : job->step.kernel_timeout_ms, 0);
    job_end_if_ready(job);
    jobs_start_waiting(checkpoints);
}

static void on_thread_ended(uv_async_t *async)
{
    struct checkpoint_job *job = CONTAINER_OF(async, struct checkpoint_job, thread_ended);
    uv_thread_join(&job->thread);
    end_step(job);
}

static void on_no_thread(struct deferred *deferred)
{
    end_step(CONTAINER_OF(deferred, struct checkpoint_job, no_thread));
}

static void run_thread(void *argument)
{
    struct checkpoint_job *job = argument;
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    job->run(&job->step);
    uv_async_send(&job->thread_ended);
}

static int ask_kernel(struct checkpoint_job *job)
{
    int ends[2];
    bool saving = job->run == step_save, in_pieces = saving && job->step.pool.id.format != 1;
    /* For pieces, the kernel must first be told which are stored. */
    if ((in_pieces ? socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) : pipe2(ends, O_CLOEXEC)) != 0)
        return -errno;
    int theirs = ends[saving];
    job->step.pipe = ends[!saving];
    fcntl(job->step.pipe, F_SETFL, O_NONBLOCK);
    if (in_pieces)
        setsockopt(theirs, SOL_SOCKET, SO_SNDBUF, &(int){PIPE_BYTES}, sizeof(int));
    else
        fcntl(job->step.pipe, F_SETPIPE_SZ, PIPE_BYTES);
    json_t *fields =
        json_pack("{sb sb sf}", "careful", job->careful, "pieces", in_pieces, "variable_timeout_s",
                  settings_number(job->checkpoints->settings, "store.variable_timeout_s"));
    uv_timer_start(&job->deadline, on_kernel_check_due, SLOW_KERNEL_MS / 4, SLOW_KERNEL_MS / 4);
    job->query = link_query(job->kernel, saving ? "checkpoint_save" : "checkpoint_load", fields, theirs,
                            on_kernel_reply, job);
    json_decref(fields);
    close(theirs);
    return 0;
}

static void job_start(struct checkpoint_job *job)
{
    assert(job->state == JOB_WAITING && !job->has_slot && !job->query);
    job->state = JOB_STEPPING;
    job->has_slot = true;
    job->checkpoints->slots_taken[job->kind]++;
    int rv = job->run && job->kernel ? ask_kernel(job) : 0;
    if (rv == 0 && job->run && (rv = uv_thread_create(&job->thread, run_thread, job)) == 0)
        return;
    if (rv != 0)
        failure_set(&job->step.failure, FAILURE_UNAVAILABLE, "The worker is short of resources: %s.",
                    strerror(-rv));
    if (job->step.pipe >= 0)
        close(job->step.pipe);
    deferred_start(job->checkpoints->loop, &job->no_thread, on_no_thread);
}

void jobs_start_waiting(struct checkpoints *checkpoints)
{
    for (struct checkpoint_job *job = TAILQ_FIRST(&checkpoints->jobs); job; job = TAILQ_NEXT(job, entry)) {
        bool is_held = job->kind == JOB_DELETE && checkpoints->deletions_held;
        if (job->state == JOB_WAITING && !job->is_delayed && !is_held &&
            checkpoints->slots_taken[job->kind] < SLOTS_PER_KIND)
            job_start(job);
    }
}

void checkpoints_hold_deletions(struct checkpoints *checkpoints, bool held)
{
    checkpoints->deletions_held = held;
    jobs_start_waiting(checkpoints);
}

bool checkpoints_can_save_now(const struct checkpoints *checkpoints)
{
    return checkpoints->slots_taken[JOB_SAVE] < SLOTS_PER_KIND;
}

struct checkpoint_job *job_new(struct checkpoints *checkpoints, enum job_kind kind,
                               void (*run)(struct step *step), checkpoint_done done, void *context)
{
    struct checkpoint_job *job = memory_new(sizeof *job);
    job->checkpoints = checkpoints;
    job->kind = kind;
    job->run = run;
    job->done = done;
    job->context = context;
    job->step.pool =
        (struct pool){.store = checkpoints->store, .stop = &job->step.stop, .failure = &job->step.failure};
    job->step.pipe = -1;
    job->step.kernel_timeout_ms =
        (int64_t)(settings_number(checkpoints->settings, "store.kernel_timeout_s") * 1000);
    job->step.max_variables_bytes =
        settings_integer(checkpoints->settings, "store.max_variables_mb") * 1000000;
    uv_async_init(checkpoints->loop, &job->thread_ended, on_thread_ended);
    uv_timer_init(checkpoints->loop, &job->deadline);
    checkpoints->references++;
    TAILQ_INSERT_TAIL(&checkpoints->jobs, job, entry);
    return job;
}

void checkpoint_cancel(struct checkpoint_job *job)
{
    if (!job)
        return;
    job->done = NULL;
    cancel_query(job);
    job->step.stop = true;
    job_end_if_ready(job);
}

static void on_delay_over(uv_timer_t *timer)
{
    struct checkpoint_job *job = CONTAINER_OF(timer, struct checkpoint_job, deadline);
    job->is_delayed = false;
    jobs_start_waiting(job->checkpoints);
}

void job_start_deleting(struct checkpoints *checkpoints, void (*run)(struct step *step),
                        const struct checkpoint_id *id, uint64_t delay_ms)
{
    /* What is not deleted now goes with the session's next checkpoint, or when it expires. */
    if (checkpoints->closing ||
        (checkpoints->deletions_held && checkpoints->references > MAX_JOBS_WHILE_HELD))
        return;
    struct checkpoint_job *job = job_new(checkpoints, JOB_DELETE, run, NULL, NULL);
    job->step.pool.id = *id;
    job->is_delayed = delay_ms > 0;
    if (job->is_delayed)
        uv_timer_start(&job->deadline, on_delay_over, delay_ms, 0);
    jobs_start_waiting(checkpoints);
}
