/*
 * A snapshot is a volume's own home folder as it was at one moment. It never changes, and no sandbox can
 * write to it. A volume's snapshots share each file that did not change between them, and have one budget.
 *
 * Call these on the loop's thread. Jobs follow the completion rule in deferred.h, and those of one volume run
 * one after another.
 */
#ifndef WORKER_VOLUME_SNAPSHOT_H
#define WORKER_VOLUME_SNAPSHOT_H

#include <jansson.h>

#include "kernelgate/failure.h"
#include "worker/volume/volume.h"

struct snapshot;
struct snapshot_job;

/* Either is NULL. Hold `snapshot` to keep it. A failure is `too_large` past the budget or the disk's room. */
typedef void snapshot_taken(void *context, struct snapshot *snapshot, const struct failure *failure);
/* An outside home is not the volume's own, so its snapshot is empty, and restoring that changes nothing. */
struct snapshot_job *snapshot_take(struct volume *volume, snapshot_taken *done, void *context);

/* The same for its installed packages. */
struct snapshot_job *snapshot_take_packages(struct volume *volume, snapshot_taken *done, void *context);

/* `skipped` is borrowed: {name, reason} for each path that is not as it was. It is never NULL. */
typedef void snapshot_restored(void *context, json_t *skipped);
/*
 * Makes the folder what it was, touching only what differs. A file is rewritten in place, so a process that
 * has it open sees the old content. `left_alone` is borrowed, or NULL: paths in the folder, such as mount
 * points, that are neither entered nor removed.
 */
struct snapshot_job *snapshot_restore(struct snapshot *snapshot, struct volume *volume,
                                      const json_t *left_alone, snapshot_restored *done, void *context);

typedef void snapshot_filled(void *context, const struct failure *failure);
/*
 * Gives a new volume, which nothing uses yet, the files of another's snapshots. Large ones are shared rather
 * than copied (see layers.h), so ask for the volume's paths only afterwards.
 */
struct snapshot_job *snapshot_fill(struct volume *volume, struct snapshot *home, struct snapshot *packages,
                                   snapshot_filled *done, void *context);

/* Accepts NULL. The work stops at its next file, so a restore may be left half done. */
void snapshot_cancel(struct snapshot_job *job);

struct snapshot *snapshot_hold(struct snapshot *snapshot);
/* Accepts NULL. */
void snapshot_release(struct snapshot *snapshot);
/* Where its files are, to read them. */
const char *snapshot_folder(const struct snapshot *snapshot);

#endif
