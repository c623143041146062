/*
 * A session does not wait for its folder's record to reach the disk: that follows within a second, and most
 * one-shot sessions are gone by then. Only an upload waits for it.
 */
#include <stdlib.h>

#include "kernelgate/memory.h"
#include "worker/folders/internal.h"
#include "worker/volume/record.h"

/* One volume at a time, since a session cannot resume in a volume that a job holds. */
struct sync_job {
    uv_work_t work;
    struct folders *folders; /* NULL once they have closed. */
    struct volume *volume;   /* Held. */
};

/* After a failure it still needs a sync, and so is tried again. */
static void run_job(uv_work_t *work)
{
    volume_sync(CONTAINER_OF(work, struct sync_job, work)->volume);
}

static void start_next(struct folders *folders);

static void on_job_done(uv_work_t *work, int status)
{
    struct sync_job *job = CONTAINER_OF(work, struct sync_job, work);
    volume_release(job->volume);
    if (job->folders)
        start_next(job->folders);
    free(job);
}

static struct sync_job *start_job(struct folder *folder)
{
    struct sync_job *job = memory_new(sizeof *job);
    job->volume = volume_hold(folder->volume);
    uv_queue_work(folder->folders->loop, &job->work, run_job, on_job_done);
    return job;
}

static bool needs_sync(const struct folder *folder)
{
    return folder->state != FOLDER_UNWANTED && !folder->record_failed && volume_needs_sync(folder->volume);
}

static void start_next(struct folders *folders)
{
    struct folder *folder = TAILQ_FIRST(&folders->list);
    while (folder && (folder->sync_round == folders->sync_round || !needs_sync(folder)))
        folder = TAILQ_NEXT(folder, link);
    folders->sync_job = folder ? start_job(folder) : NULL;
    if (!folder)
        return;
    folders->sync_job->folders = folders;
    folder->sync_round = folders->sync_round;
}

void syncing_begin(struct folders *folders)
{
    if (folders->sync_job)
        return;
    folders->sync_round++;
    start_next(folders);
}

void syncing_finish(struct folders *folders)
{
    if (folders->sync_job)
        folders->sync_job->folders = NULL;
    for (struct folder *folder = TAILQ_FIRST(&folders->list); folder; folder = TAILQ_NEXT(folder, link))
        if (needs_sync(folder))
            start_job(folder);
}
