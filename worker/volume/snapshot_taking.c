/*
 * Taking a snapshot. A first walk looks for any difference from the last one, which is used again if there is
 * none. A second links each unchanged file from the last one, and copies the others.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "kernelgate/memory.h"
#include "worker/volume/layers.h"
#include "worker/volume/series.h"
#include "worker/volume/shelf.h"
#include "worker/volume/stamp.h"
#include "worker/volume/tree.h"

enum {
    MIN_FILE_BYTES = 256 /* An empty file takes an inode and a name. */
};

struct taking {
    struct mirror mirror;
    struct snapshot_job *job;
    struct snapshot *snapshot;
    int previous_files; /* Or -1. */
    size_t seen;
};

struct stat snapshot_status(const struct snapshot_job *job, const struct walk_entry *file)
{
    struct stat status = file->status;
    /* Such a file cannot change, but its ctime does whenever another snapshot links to it. */
    if (layers_is_from_base(job->volume, job->part, file->path))
        status.st_ctim = (struct timespec){0};
    return status;
}

void snapshot_stamp(const struct snapshot_job *job, const struct walk_entry *file,
                    struct snapshot_entry *entry)
{
    entry->status = snapshot_status(job, file);
    entry->is_sound = entry->status.st_ctim.tv_sec == 0;
    /* An overlay hides who has a file open, so the file beneath it is asked. */
    int fd = entry->is_sound ? -1 : layers_open_own(job->volume, job->part, file);
    struct stat now;
    if (fd < 0)
        return;
    if (stamp_take(fd, &now, &entry->is_sound) != 0 ||
        memcmp(&now.st_ctim, &file->status.st_ctim, sizeof now.st_ctim) != 0)
        entry->is_sound = false;
    close(fd);
}

static bool has_same_bytes(const struct taking *taking, const struct walk_entry *file)
{
    int ours = beneath_open_member(file->folder, file->name, 0);
    int theirs = beneath_open(taking->previous_files, file->path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    bool agree = ours >= 0 && theirs >= 0 && mirror_files_agree(ours, theirs);
    if (ours >= 0)
        close(ours);
    if (theirs >= 0)
        close(theirs);
    return agree;
}

/* The last snapshot's entry for it, if it is still as it was then. */
static struct snapshot_entry *find_unchanged(const struct taking *taking, const struct walk_entry *file)
{
    const struct snapshot_job *job = taking->job;
    struct snapshot_entry *known = job->previous ? table_get(&job->previous->entries, file->path) : NULL;
    const struct stat *now = &file->status;
    if (!known || known->status.st_mode != now->st_mode)
        return NULL;
    if (S_ISDIR(now->st_mode))
        return known;
    if (known->status.st_ino != now->st_ino || known->status.st_size != now->st_size ||
        memcmp(&known->status.st_mtim, &now->st_mtim, sizeof now->st_mtim) != 0)
        return NULL;
    struct stat status = snapshot_status(job, file);
    if (stamp_is_same(&known->status, &status) && (known->is_sound || !S_ISREG(now->st_mode)))
        return known;
    if (!S_ISREG(now->st_mode))
        return NULL;
    struct snapshot_entry fresh = *known;
    snapshot_stamp(job, file, &fresh);
    if (!has_same_bytes(taking, file))
        return NULL;
    *known = fresh;
    return known;
}

static int stop_at_change(void *context, const struct walk_entry *file)
{
    struct taking *taking = context;
    taking->seen++;
    return !taking->job->stop && find_unchanged(taking, file) ? WALK_ON : -ESTALE;
}

static int add_entry(struct mirror *mirror, const struct walk_entry *file, int to)
{
    struct taking *taking = CONTAINER_OF(mirror, struct taking, mirror);
    if (table_get(&taking->snapshot->entries, file->path)) /* A folder that is changing can list it twice. */
        return WALK_PAST;
    struct snapshot_entry *entry = memory_new(sizeof *entry);
    entry->status = snapshot_status(taking->job, file);
    entry->is_sound = false;
    table_put(&taking->snapshot->entries, file->path, entry);
    taking->snapshot->entry_count++;
    return WALK_ON;
}

static int put_file(struct mirror *mirror, const struct walk_entry *file, int to)
{
    struct taking *taking = CONTAINER_OF(mirror, struct taking, mirror);
    const struct snapshot_job *job = taking->job;
    struct snapshot_entry *entry = table_get(&taking->snapshot->entries, file->path);
    const struct snapshot_entry *known = find_unchanged(taking, file);
    int64_t bytes = MAX(file->status.st_blocks * S_BLKSIZE, MIN_FILE_BYTES);
    taking->snapshot->bytes += bytes;
    if (known && known->stored && linkat(taking->previous_files, file->path, to, file->name, 0) == 0) {
        *entry = *known;
        entry->stored->holders++;
        return 0;
    }
    snapshot_stamp(job, file, entry);
    entry->stored = memory_new(sizeof *entry->stored);
    entry->stored->holders = 1;
    if (layers_link_from_base(job->volume, job->part, file->path, to, file->name))
        return 0;
    entry->stored->bytes = bytes;
    int64_t held_bytes = atomic_fetch_add(&taking->snapshot->series->bytes, bytes) + bytes;
    if (held_bytes > atomic_load(&job->volume->snapshot_budget_bytes))
        return -EDQUOT;
    return mirror_copy_file(mirror, file, to, file->name);
}

static int take(struct taking *taking, int folder)
{
    struct snapshot_job *job = taking->job;
    struct snapshot *snapshot = taking->snapshot;
    job->matches_previous =
        job->previous &&
        beneath_walk(folder, &(struct walker){.visit = stop_at_change, .thorough = true}, taking) == 0 &&
        taking->seen == job->previous->entry_count;
    if (job->matches_previous)
        return 0;
    int rv = shelf_make(snapshot->place);
    if (rv != 0)
        return rv;
    int files = tree_open(snapshot->files);
    if (files < 0)
        return -errno;
    rv = mirror_folder(&taking->mirror, folder, files);
    snapshot->is_cloned = taking->mirror.has_cloned || (job->previous && job->previous->is_cloned);
    close(files);
    return rv;
}

void snapshot_run_take(struct snapshot_job *job)
{
    struct taking taking = {.mirror = {.admit = add_entry, .put_file = put_file, .stop = &job->stop},
                            .job = job,
                            .snapshot = job->snapshots[job->part],
                            .previous_files = job->previous ? tree_open(job->previous->files) : -1};
    int folder = tree_open(job->volume->parts[job->part].path);
    job->error = folder < 0 ? -errno : take(&taking, folder);
    if (folder >= 0)
        close(folder);
    if (taking.previous_files >= 0)
        close(taking.previous_files);
}
