/*
 * Snapshots on disk. Each is a folder ID/ that holds `files/` and a small file `name`, which has that ID in
 * it. Whoever needs the snapshot keeps a hard link to `name`: the worker's memory one beside it, and a volume
 * that is layered on it one in its own folder. So Linux does the counting, and a worker's death loses no
 * count.
 *
 * All of this blocks.
 */
#ifndef WORKER_VOLUME_SHELF_H
#define WORKER_VOLUME_SHELF_H

/* Makes the empty snapshot `folder`, held by the worker. 0 or a negated errno, here and below. */
int shelf_make(const char *folder);
/* The worker no longer needs it. Here and in shelf_release, the last holder removes it. */
void shelf_drop(const char *folder);

/* Makes `link` a holder. */
int shelf_hold(const char *folder, const char *link);
/* The folder, beneath `shelf`, of the snapshot that `link` holds; to free. NULL if there is no such link. */
char *shelf_find(const char *shelf, const char *link);
void shelf_release(const char *shelf, const char *link);

/* At a worker's start: removes what only its last run's memory held. */
void shelf_tidy(const char *shelf);

#endif
