/*
 * A session does not wait for its folder's record to reach the disk: that follows within a second, and most
 * one-shot sessions are gone by then. Only an upload waits for it.
 */
#include <stdlib.h>
#include <string.h>

#include "kernelgate/memory.h"
#include "worker/folders/internal.h"
#include "worker/volume/record.h"

struct sync_job {
    uv_work_t work;
    struct folders *folders; /* Or NULL. */
    struct buffer volumes;   /* Of `struct volume *`, each held. */
};

static struct volume **volumes_of(const struct sync_job *job, size_t *count)
{
    *count = job->volumes.size / sizeof(struct volume *);
    return (struct volume **)job->volumes.data;
}

/* One that fails still needs a sync, and so is tried again. */
static void sync_all(uv_work_t *work)
{
    size_t count;
    struct volume **volumes = volumes_of(CONTAINER_OF(work, struct sync_job, work), &count);
    for (size_t i = 0; i < count; i++)
        volume_sync(volumes[i]);
}

static void on_synced(uv_work_t *work, int status)
{
    struct sync_job *job = CONTAINER_OF(work, struct sync_job, work);
    size_t count;
    struct volume **volumes = volumes_of(job, &count);
    for (size_t i = 0; i < count; i++)
        volume_release(volumes[i]);
    if (job->folders)
        job->folders->sync_job = NULL;
    buffer_free(&job->volumes);
    free(job);
}

void syncing_begin(struct folders *folders)
{
    if (folders->sync_job)
        return;
    struct buffer volumes = {0};
    for (struct folder *folder = TAILQ_FIRST(&folders->list); folder; folder = TAILQ_NEXT(folder, link)) {
        if (folder->state == FOLDER_UNWANTED || folder->record_failed || !volume_needs_sync(folder->volume))
            continue;
        volume_hold(folder->volume);
        buffer_append(&volumes, &folder->volume, sizeof(struct volume *));
    }
    if (volumes.size == 0)
        return;
    folders->sync_job = memory_new(sizeof *folders->sync_job);
    *folders->sync_job = (struct sync_job){.folders = folders, .volumes = volumes};
    uv_queue_work(folders->loop, &folders->sync_job->work, sync_all, on_synced);
}

void syncing_detach(struct folders *folders)
{
    if (folders->sync_job)
        folders->sync_job->folders = NULL;
    folders->sync_job = NULL;
}
