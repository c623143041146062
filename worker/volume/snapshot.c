/* Snapshots' lives, and the queue of each volume's jobs. */
#include <assert.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "kernelgate/crypto.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/volume/series.h"
#include "worker/volume/shelf.h"

static void series_release(struct series *series)
{
    if (--series->references == 0)
        free(series);
}

void series_close(struct series *series)
{
    if (!series)
        return;
    assert(TAILQ_EMPTY(&series->jobs));
    for (enum volume_part part = 0; part < VOLUME_PARTS; part++)
        snapshot_release(series->last[part]);
    series_release(series);
}

static struct series *series_of(struct volume *volume)
{
    if (!volume->series) {
        volume->series = memory_new(sizeof *volume->series);
        *volume->series = (struct series){.loop = volume->loop, .references = 1};
        TAILQ_INIT(&volume->series->jobs);
    }
    return volume->series;
}

static struct snapshot *snapshot_new(struct volume *volume)
{
    char id[17];
    crypto_random_hex(id, sizeof id);
    struct snapshot *snapshot = memory_new(sizeof *snapshot);
    *snapshot = (struct snapshot){.series = series_of(volume), .holders = 1};
    snapshot->series->references++;
    snapshot->place = text_format("%s/%s", volume->shelf, id);
    snapshot->files = text_format("%s/files", snapshot->place);
    return snapshot;
}

struct snapshot *snapshot_hold(struct snapshot *snapshot)
{
    assert(snapshot->holders > 0);
    snapshot->holders++;
    return snapshot;
}

static void free_entry(void *value, void *context)
{
    struct snapshot_entry *entry = value;
    struct series *series = context;
    if (entry->stored && atomic_fetch_sub(&entry->stored->holders, 1) == 1) {
        series->bytes -= entry->stored->bytes;
        free(entry->stored);
    }
    free(entry);
}

static void remove_files(uv_work_t *work)
{
    shelf_drop(CONTAINER_OF(work, struct snapshot, removal)->place);
}

static void on_removed(uv_work_t *work, int status)
{
    struct snapshot *snapshot = CONTAINER_OF(work, struct snapshot, removal);
    series_release(snapshot->series);
    free(snapshot->place);
    free(snapshot->files);
    free(snapshot);
}

void snapshot_release(struct snapshot *snapshot)
{
    if (!snapshot || --snapshot->holders > 0)
        return;
    /* Here, so that the next snapshot has the room in the budget however slow the disk is. */
    table_each(&snapshot->entries, free_entry, snapshot->series);
    table_free(&snapshot->entries);
    uv_queue_work(snapshot->series->loop, &snapshot->removal, remove_files, on_removed);
}

const char *snapshot_folder(const struct snapshot *snapshot)
{
    return snapshot->files;
}

/* Its own, since a large folder would hold up every session's files in libuv's pool. */
static void run_thread(void *argument)
{
    struct snapshot_job *job = argument;
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    job->run(job);
    uv_async_send(&job->ended);
}

static void job_start(struct snapshot_job *job)
{
    struct snapshot *last = job->volume->series->last[job->part];
    job->previous = last ? snapshot_hold(last) : NULL;
    job->has_thread = !job->stop && uv_thread_create(&job->thread, run_thread, job) == 0;
    if (job->has_thread)
        return;
    job->error = -EAGAIN;
    uv_async_send(&job->ended);
}

static void on_job_closed(uv_handle_t *handle)
{
    free(CONTAINER_OF(handle, struct snapshot_job, ended));
}

static void on_job_ended(uv_async_t *async)
{
    struct snapshot_job *job = CONTAINER_OF(async, struct snapshot_job, ended);
    struct series *series = job->volume->series;
    if (job->has_thread)
        uv_thread_join(&job->thread);
    if (!job->stop)
        job->report(job);
    for (enum volume_part part = 0; part < VOLUME_PARTS; part++)
        snapshot_release(job->snapshots[part]);
    snapshot_release(job->previous);
    json_decref(job->left_alone);
    json_decref(job->skipped);
    TAILQ_REMOVE(&series->jobs, job, order);
    if (!TAILQ_EMPTY(&series->jobs))
        job_start(TAILQ_FIRST(&series->jobs));
    volume_release(job->volume);
    uv_close((uv_handle_t *)async, on_job_closed);
}

static struct snapshot_job *job_queue(const struct snapshot_job *plan)
{
    struct snapshot_job *job = (struct snapshot_job *)memory_copy(plan, sizeof *plan);
    struct series *series = series_of(volume_hold(job->volume));
    uv_async_init(series->loop, &job->ended, on_job_ended);
    TAILQ_INSERT_TAIL(&series->jobs, job, order);
    if (job == TAILQ_FIRST(&series->jobs))
        job_start(job);
    return job;
}

void snapshot_cancel(struct snapshot_job *job)
{
    if (job)
        job->stop = true;
}

static void make_last(const struct snapshot_job *job, struct snapshot *snapshot)
{
    struct snapshot **last = &job->volume->series->last[job->part], *before = *last;
    *last = snapshot_hold(snapshot);
    snapshot_release(before);
}

static const struct failure *describe_error(const struct snapshot_job *job, struct failure *failure)
{
    if (job->error == -EDQUOT) {
        failure_set(failure, FAILURE_TOO_LARGE,
                    "The session's snapshots of its files would pass their budget of %lld MB.",
                    (long long)(job->volume->snapshot_budget_bytes / 1000000));
        failure_hint(failure, "Keep fewer marks, or fewer files. The budget is the session's disk_mb times "
                              "limits.snapshot_ratio.");
    } else if (job->error != 0) {
        failure_set(failure, job->error == -ENOSPC ? FAILURE_TOO_LARGE : FAILURE_UNAVAILABLE,
                    "The worker could not copy the session's files: %s.", strerror(-job->error));
    }
    return job->error != 0 ? failure : NULL;
}

static void report_taken(struct snapshot_job *job)
{
    struct failure failure;
    struct snapshot *snapshot = job->matches_previous ? job->previous : job->snapshots[job->part];
    if (job->error == 0)
        make_last(job, snapshot);
    job->taken(job->context, job->error == 0 ? snapshot : NULL, describe_error(job, &failure));
}

static struct snapshot_job *take(struct volume *volume, enum volume_part part, snapshot_taken *done,
                                 void *context)
{
    struct snapshot_job plan = {.volume = volume,
                                .part = part,
                                .run = snapshot_run_take,
                                .report = report_taken,
                                .taken = done,
                                .context = context};
    plan.snapshots[part] = snapshot_new(volume);
    return job_queue(&plan);
}

struct snapshot_job *snapshot_take(struct volume *volume, snapshot_taken *done, void *context)
{
    return take(volume, VOLUME_HOME, done, context);
}

struct snapshot_job *snapshot_take_packages(struct volume *volume, snapshot_taken *done, void *context)
{
    return take(volume, VOLUME_PACKAGES, done, context);
}

static void report_restored(struct snapshot_job *job)
{
    if (job->error != 0)
        json_array_append_new(job->skipped,
                              json_pack("{ss ss}", "name", ".", "reason", strerror(-job->error)));
    make_last(job, job->snapshots[VOLUME_HOME]);
    job->restored(job->context, job->skipped);
}

struct snapshot_job *snapshot_restore(struct snapshot *snapshot, struct volume *volume,
                                      const json_t *left_alone, snapshot_restored *done, void *context)
{
    assert(snapshot->series == volume->series);
    return job_queue(&(struct snapshot_job){.volume = volume,
                                            .run = snapshot_run_restore,
                                            .report = report_restored,
                                            .snapshots[VOLUME_HOME] = snapshot_hold(snapshot),
                                            .left_alone = json_deep_copy(left_alone),
                                            .skipped = json_array(),
                                            .restored = done,
                                            .context = context});
}

static void report_filled(struct snapshot_job *job)
{
    struct failure failure;
    job->filled(job->context, describe_error(job, &failure));
}

struct snapshot_job *snapshot_fill(struct volume *volume, struct snapshot *home, struct snapshot *packages,
                                   snapshot_filled *done, void *context)
{
    return job_queue(&(struct snapshot_job){
        .volume = volume,
        .run = layers_run_fill,
        .report = report_filled,
        .snapshots = {[VOLUME_HOME] = snapshot_hold(home), [VOLUME_PACKAGES] = snapshot_hold(packages)},
        .filled = done,
        .context = context});
}
