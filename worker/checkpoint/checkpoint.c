/*
 * Runs checkpoint jobs. A job has a step, which works on the store from a thread, and often a query, which
 * the kernel answers; a pipe joins the two, and the job ends when both have. The threads are not libuv's
 * pool, where a few large checkpoints would hold up every session's files.
 *
 * A job needs one of a few turns to start, so that a drain does not save everything at once. Saves, restores
 * and deletions have their own turns. A job whose kernel keeps it waiting runs on without its turn, so that
 * one session's stuck pickling code holds up no other.
 */
#include "worker/checkpoint/checkpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

#include "kernelgate/clock.h"
#include "kernelgate/json.h"
#include "kernelgate/log.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/checkpoint/description.h"
#include "worker/link/link.h"

enum {
    TURNS_PER_KIND = 8,
    SLOW_KERNEL_MS = 500,
    PIPE_BYTES = 1 << 20,
};

enum job_kind {
    JOB_SAVE,
    JOB_RESTORE,
    JOB_DELETE,
    JOB_KINDS,
};

struct checkpoint_job {
    TAILQ_ENTRY(checkpoint_job) link;
    struct checkpoints *checkpoints;
    uintptr_t number;
    void (*run)(struct step *step); /* NULL if there is nothing to do but report. */
    struct step step;
    enum job_kind kind;
    bool started, running, threaded, has_turn;
    uv_thread_t thread;
    uv_async_t ran;
    uv_timer_t
        deadline; /* Looks for a slow kernel while the step runs, and then bounds the wait for its reply. */

    struct link *kernel; /* Or NULL. */
    bool asking;
    bool careful; /* A second load, which can pass over a variable that fails. */
    json_t *reply;
    struct failure refusal;

    json_t *description;  /* Of what is being restored. */
    checkpoint_done done; /* NULL once cancelled, and for housekeeping. */
    void *context;
};

struct checkpoints {
    uv_loop_t *loop;
    const struct settings *settings;
    struct store *store;
    uv_timer_t sweep_timer;
    int turns_taken[JOB_KINDS], users;
    bool closing, sweeping;
};

/* A query cannot be withdrawn, so its reply finds its job here by number, if the job still exists. */
static TAILQ_HEAD(, checkpoint_job) jobs = TAILQ_HEAD_INITIALIZER(jobs);
static uintptr_t last_number;

static void start_waiting_jobs(struct checkpoints *checkpoints);

static void checkpoints_release(struct checkpoints *checkpoints)
{
    if (--checkpoints->users > 0)
        return;
    store_free(checkpoints->store);
    free(checkpoints);
}

static void on_job_closed(uv_handle_t *handle)
{
    struct checkpoint_job *job = CONTAINER_OF(handle, struct checkpoint_job, deadline);
    checkpoints_release(job->checkpoints);
    json_decref(job->reply);
    json_decref(job->description);
    free(job->step.home);
    free(job->step.packages);
    free(job);
}

static void on_async_closed(uv_handle_t *handle)
{
    uv_close((uv_handle_t *)&CONTAINER_OF(handle, struct checkpoint_job, ran)->deadline, on_job_closed);
}

static void delete_by_id(struct checkpoints *checkpoints, const char *id);

static const struct failure *job_failure(struct checkpoint_job *job)
{
    struct step *step = &job->step;
    /* It is the worker that the store refuses, not the user. */
    if (step->failure.code == FAILURE_UNAUTHORIZED)
        step->failure.code = FAILURE_UNAVAILABLE;
    if (step->failure.code && (step->failed_first || !job->refusal.code))
        return &step->failure;
    if (!job->refusal.code && job->run == step_save && job->kernel &&
        json_get_integer(job->reply, "bytes", -1) != step->variables_bytes)
        failure_set(&job->refusal, FAILURE_CONFLICT, "The kernel did not send all of its variables.");
    return job->refusal.code ? &job->refusal : NULL;
}

static json_t *job_result(const struct checkpoint_job *job)
{
    if (job->run == step_save)
        return description_new(&job->step, job->reply);
    return json_pack("{so}", "skipped", description_skipped(job->description, job->reply));
}

static void job_end_if_ready(struct checkpoint_job *job)
{
    if (job->running || job->asking)
        return;
    uv_timer_stop(&job->deadline);
    const struct failure *failure = job_failure(job);
    if (!failure && job->done && !job->careful && job->run == step_feed_variables &&
        json_get_flag(job->reply, "retry", false)) {
        job->careful = true;
        job->started = false;
        start_waiting_jobs(job->checkpoints);
        return;
    }

    TAILQ_REMOVE(&jobs, job, link);
    uv_close((uv_handle_t *)&job->ran, on_async_closed);
    if (job->run == step_save && job->started && (failure || !job->done))
        delete_by_id(job->checkpoints, job->step.id);
    if (job->run == step_sweep)
        job->checkpoints->sweeping = false;
    if (job->done) {
        json_t *result = failure ? NULL : job_result(job);
        job->done(job->context, result, failure);
        json_decref(result);
    } else if (failure && !job->step.stop) {
        log_warning("old checkpoints could not be deleted: %s", failure->message);
    }
}

static void on_kernel_reply(void *number, json_t *reply, const struct failure *failure)
{
    struct checkpoint_job *job = TAILQ_FIRST(&jobs);
    while (job && job->number != (uintptr_t)number)
        job = TAILQ_NEXT(job, link);
    if (!job || !job->asking)
        return;
    job->asking = false;
    json_decref(job->reply);
    job->reply = json_incref(reply);
    if (failure) {
        job->refusal = *failure;
        if (failure->code == FAILURE_UNAVAILABLE)
            job->refusal.code = FAILURE_CONFLICT;
        job->step.stop = true;
    }
    job_end_if_ready(job);
}

static void on_kernel_silent(uv_timer_t *timer)
{
    struct checkpoint_job *job = CONTAINER_OF(timer, struct checkpoint_job, deadline);
    job->asking = false;
    link_interrupt(job->kernel); /* Or the session's next cell would wait behind it. */
    failure_set(&job->refusal, FAILURE_CONFLICT,
                "The kernel did not finish with its variables within store.kernel_timeout_s.");
    job_end_if_ready(job);
}

static void give_up_turn(struct checkpoint_job *job)
{
    job->checkpoints->turns_taken[job->kind] -= job->has_turn;
    job->has_turn = false;
    uv_timer_stop(&job->deadline);
}

static void on_kernel_check_due(uv_timer_t *timer)
{
    struct checkpoint_job *job = CONTAINER_OF(timer, struct checkpoint_job, deadline);
    if (job->step.kernel_waited_ms < SLOW_KERNEL_MS)
        return;
    give_up_turn(job);
    start_waiting_jobs(job->checkpoints);
}

static void on_ran(uv_async_t *async)
{
    struct checkpoint_job *job = CONTAINER_OF(async, struct checkpoint_job, ran);
    struct checkpoints *checkpoints = job->checkpoints;
    if (job->threaded)
        uv_thread_join(&job->thread);
    job->running = job->threaded = false;
    give_up_turn(job);
    if (job->asking)
        uv_timer_start(&job->deadline, on_kernel_silent,
                       job->step.kernel_silent ? 0 : job->step.kernel_timeout_ms, 0);
    job_end_if_ready(job);
    start_waiting_jobs(checkpoints);
}

static void run_thread(void *argument)
{
    struct checkpoint_job *job = argument;
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    job->run(&job->step);
    uv_async_send(&job->ran);
}

static int ask_kernel(struct checkpoint_job *job)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -errno;
    bool saving = job->run == step_save;
    int theirs = ends[saving];
    job->step.pipe = ends[!saving];
    fcntl(job->step.pipe, F_SETFL, O_NONBLOCK);
    fcntl(job->step.pipe, F_SETPIPE_SZ, PIPE_BYTES);
    json_t *fields = json_pack("{sb}", "careful", job->careful);
    job->asking = true;
    uv_timer_start(&job->deadline, on_kernel_check_due, SLOW_KERNEL_MS / 4, SLOW_KERNEL_MS / 4);
    link_query(job->kernel, saving ? "checkpoint_save" : "checkpoint_load", fields, theirs, on_kernel_reply,
               (void *)job->number);
    json_decref(fields);
    close(theirs);
    return 0;
}

static void job_start(struct checkpoint_job *job)
{
    job->started = job->running = job->has_turn = true;
    job->checkpoints->turns_taken[job->kind]++;
    int rv = job->run && job->kernel ? ask_kernel(job) : 0;
    if (rv == 0 && job->run)
        job->threaded = (rv = uv_thread_create(&job->thread, run_thread, job)) == 0;
    if (job->threaded)
        return;
    if (rv != 0)
        failure_set(&job->step.failure, FAILURE_UNAVAILABLE, "The worker is short of resources: %s.",
                    strerror(-rv));
    if (job->step.pipe >= 0)
        close(job->step.pipe);
    uv_async_send(&job->ran);
}

static void start_waiting_jobs(struct checkpoints *checkpoints)
{
    for (struct checkpoint_job *job = TAILQ_FIRST(&jobs); job; job = TAILQ_NEXT(job, link)) {
        if (job->checkpoints == checkpoints && !job->started &&
            checkpoints->turns_taken[job->kind] < TURNS_PER_KIND)
            job_start(job);
    }
}

bool checkpoints_can_save_now(const struct checkpoints *checkpoints)
{
    return checkpoints->turns_taken[JOB_SAVE] < TURNS_PER_KIND;
}

static struct checkpoint_job *job_new(struct checkpoints *checkpoints, enum job_kind kind,
                                      void (*run)(struct step *step), checkpoint_done done, void *context)
{
    struct checkpoint_job *job = memory_new(sizeof *job);
    job->checkpoints = checkpoints;
    job->number = ++last_number;
    job->kind = kind;
    job->run = run;
    job->done = done;
    job->context = context;
    job->step.store = checkpoints->store;
    job->step.pipe = -1;
    job->step.kernel_timeout_ms =
        (int64_t)(settings_number(checkpoints->settings, "store.kernel_timeout_s") * 1000);
    job->step.max_variables_bytes =
        settings_integer(checkpoints->settings, "store.max_variables_mb") * 1000000;
    uv_async_init(checkpoints->loop, &job->ran, on_ran);
    uv_timer_init(checkpoints->loop, &job->deadline);
    checkpoints->users++;
    TAILQ_INSERT_TAIL(&jobs, job, link);
    return job;
}

struct checkpoint_job *checkpoint_save(struct checkpoints *checkpoints, struct link *link,
                                       const struct checkpoint_folders *folders, int64_t keep_s,
                                       checkpoint_done done, void *context)
{
    struct checkpoint_job *job = job_new(checkpoints, JOB_SAVE, step_save, done, context);
    checkpoint_make_id(job->step.id, clock_unix_ms() + keep_s * 1000);
    job->kernel = link;
    job->step.home = text_copy(folders->home);
    job->step.packages = text_copy(folders->packages);
    start_waiting_jobs(checkpoints);
    return job;
}

json_t *checkpoint_describe_begun(const struct checkpoint_job *save)
{
    return json_pack("{ss si}", "id", save->step.id, "format", CHECKPOINT_FORMAT);
}

static struct checkpoint_job *restore_new(struct checkpoints *checkpoints, const json_t *description,
                                          void (*run)(struct step *step), checkpoint_done done, void *context)
{
    struct checkpoint_job *job = job_new(checkpoints, JOB_RESTORE, run, done, context);
    job->description = json_deep_copy(description);
    if (description_read_id(description, job->step.id, &job->step.failure) != 0)
        job->run = NULL;
    return job;
}

struct checkpoint_job *checkpoint_restore_files(struct checkpoints *checkpoints, const json_t *description,
                                                const struct checkpoint_folders *folders,
                                                checkpoint_done done, void *context)
{
    struct checkpoint_job *job = restore_new(checkpoints, description, step_restore_files, done, context);
    job->step.home = text_copy(folders->home);
    job->step.packages = description_has_part(description, "packages") ? text_copy(folders->packages) : NULL;
    start_waiting_jobs(checkpoints);
    return job;
}

struct checkpoint_job *checkpoint_restore_variables(struct checkpoints *checkpoints,
                                                    const json_t *description, struct link *link,
                                                    checkpoint_done done, void *context)
{
    bool saved = description_has_part(description, "variables");
    struct checkpoint_job *job =
        restore_new(checkpoints, description, saved ? step_feed_variables : NULL, done, context);
    job->kernel = link;
    start_waiting_jobs(checkpoints);
    return job;
}

void checkpoint_cancel(struct checkpoint_job *job)
{
    if (!job)
        return;
    job->done = NULL;
    job->asking = false;
    job->step.stop = true;
    job_end_if_ready(job);
}

static void delete_by_id(struct checkpoints *checkpoints, const char *id)
{
    if (checkpoints->closing)
        return;
    memcpy(job_new(checkpoints, JOB_DELETE, step_delete, NULL, NULL)->step.id, id, CHECKPOINT_ID_SIZE);
    start_waiting_jobs(checkpoints);
}

void checkpoint_delete(struct checkpoints *checkpoints, const json_t *description)
{
    char id[CHECKPOINT_ID_SIZE] = "";
    struct failure failure;
    if (description_read_id(description, id, &failure) == 0)
        delete_by_id(checkpoints, id);
}

static void on_sweep_due(uv_timer_t *timer)
{
    struct checkpoints *checkpoints = CONTAINER_OF(timer, struct checkpoints, sweep_timer);
    if (checkpoints->sweeping)
        return;
    checkpoints->sweeping = true;
    job_new(checkpoints, JOB_DELETE, step_sweep, NULL, NULL);
    start_waiting_jobs(checkpoints);
}

struct checkpoints *checkpoints_new(uv_loop_t *loop, const struct settings *settings, struct failure *failure)
{
    struct store *store = store_new(settings, failure);
    if (!store)
        return NULL;
    struct checkpoints *checkpoints = memory_new(sizeof *checkpoints);
    *checkpoints = (struct checkpoints){.loop = loop, .settings = settings, .store = store, .users = 1};
    uint64_t interval_ms = (uint64_t)(settings_number(settings, "store.sweep_interval_s") * 1000);
    uv_timer_init(loop, &checkpoints->sweep_timer);
    /* The first comes early, for a worker that never runs as long as the interval. */
    uv_timer_start(&checkpoints->sweep_timer, on_sweep_due, interval_ms / 20, interval_ms);
    return checkpoints;
}

static void on_sweep_timer_closed(uv_handle_t *handle)
{
    checkpoints_release(CONTAINER_OF(handle, struct checkpoints, sweep_timer));
}

void checkpoints_close(struct checkpoints *checkpoints)
{
    checkpoints->closing = true;
    for (struct checkpoint_job *job = TAILQ_FIRST(&jobs), *next; job; job = next) {
        next = TAILQ_NEXT(job, link);
        if (job->checkpoints == checkpoints)
            checkpoint_cancel(job);
    }
    uv_close((uv_handle_t *)&checkpoints->sweep_timer, on_sweep_timer_closed);
}
