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

struct volume {
    uv_loop_t *loop;
    int holders;
    char *folder; /* Holds `home`. No sandbox sees it, so users' code cannot change its permissions. */
    char *home, *own_home, *packages;
    bool is_outside;
    bool is_kept; /* The last release leaves it on disk. */
    uv_work_t removal;

    /* record.c */
    atomic_int record_error;
    struct sync_state record_sync, files_sync;
    time_t files_synced_at; /* Under the lock of `files_sync`. */
};

#endif
