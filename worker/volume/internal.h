/* What the files of worker/volume share. */
#ifndef WORKER_VOLUME_INTERNAL_H
#define WORKER_VOLUME_INTERNAL_H

#include <stdatomic.h>
#include <time.h>

#include "worker/volume/volume.h"

struct sync_state {
    atomic_bool is_due;
    uv_mutex_t lock; /* So that a second thread waits for the sync that the first has taken on. */
};

struct volume_folder {
    char *place; /* On the host. */
    char *path;  /* The same, unless it has a base: then it leads through the view. */
    char *base;  /* The snapshot that it is layered on, or NULL. */
};

struct volume {
    uv_loop_t *loop;
    int holders;
    char *folder; /* Holds `home`. No sandbox sees it, so users' code cannot change its permissions. */
    struct volume_folder parts[VOLUME_PARTS];
    char *outside; /* Its home, if that is someone else's folder; otherwise NULL. */
    bool is_kept;  /* The last release leaves it on disk. */
    uv_work_t removal;

    /* Snapshots and layers. */
    char *shelf, *keeper;
    struct series *series; /* NULL until it is needed. */
    _Atomic int64_t snapshot_budget_bytes;
    int view, view_root; /* Or -1. */
    bool is_incomplete;

    /* record.c */
    atomic_int record_error;
    struct sync_state record_sync, files_sync;
    time_t files_synced_at; /* Under the lock of `files_sync`. */
};

#endif
