/* What the files that make and restore snapshots share. */
#ifndef WORKER_VOLUME_SERIES_H
#define WORKER_VOLUME_SERIES_H

#include <sys/queue.h>
#include <sys/stat.h>

#include "kernelgate/table.h"
#include "worker/volume/internal.h"
#include "worker/volume/mirror.h"
#include "worker/volume/snapshot.h"

/* One volume's snapshots. It lasts as long as the volume or any of them. */
struct series {
    uv_loop_t *loop;
    int references;
    _Atomic int64_t bytes;               /* Of all its stored files. */
    struct snapshot *last[VOLUME_PARTS]; /* Held, or NULL. The one that each folder is most like. */
    TAILQ_HEAD(, snapshot_job) jobs;     /* The first is running. */
};

/* A file on the shelf, which several snapshots may share. */
struct stored_file {
    atomic_int holders;
    int64_t bytes;
};

/* What a snapshot knows of a path in the volume. */
struct snapshot_entry {
    struct stat status;         /* When it was last seen to be as the snapshot has it. */
    bool is_sound;              /* No change could have left that status the same; see stamp.h. */
    struct stored_file *stored; /* Held. NULL unless it is the first name of a regular file. */
};

struct snapshot {
    struct series *series; /* Held. */
    int holders;
    char *place, *files; /* Its folder on the shelf, and that of its files. */
    /* Of struct snapshot_entry, by path. Only its series' running job may use these. */
    struct table entries;
    size_t entry_count;
    int64_t bytes;
    bool is_cloned; /* Its file system copies a file without copying its blocks. */
    uv_work_t removal;
};

struct snapshot_job {
    TAILQ_ENTRY(snapshot_job) order;
    struct volume *volume; /* Held. */
    enum volume_part part;
    void (*run)(struct snapshot_job *job);    /* On a thread of its own. */
    void (*report)(struct snapshot_job *job); /* Then on the loop, unless it was cancelled. */
    atomic_bool stop;
    uv_thread_t thread;
    uv_async_t ended;
    bool has_thread;

    struct snapshot *snapshots[VOLUME_PARTS]; /* Held, or NULL: what it makes or reads. */
    struct snapshot *previous;                /* Held, or NULL: the last of `part`, as the job began. */
    bool matches_previous;                    /* So a new snapshot was not needed. */
    json_t *left_alone, *skipped;
    int error; /* 0 or a negated errno. EDQUOT stands for the budget. */
    union {
        snapshot_taken *taken;
        snapshot_restored *restored;
        snapshot_filled *filled;
    };
    void *context;
};

/* snapshot.c */
/* The volume is going. Accepts NULL. */
void series_close(struct series *series);

/* snapshot_taking.c */
void snapshot_run_take(struct snapshot_job *job);
/* The status of a file of the job's folder, in the form that a snapshot's entry has. */
struct stat snapshot_status(const struct snapshot_job *job, const struct walk_entry *file);
/* Sets the entry's status and soundness, before that file's bytes are read. */
void snapshot_stamp(const struct snapshot_job *job, const struct walk_entry *file,
                    struct snapshot_entry *entry);

/* snapshot_restoring.c */
void snapshot_run_restore(struct snapshot_job *job);

/* layers.c */
void layers_run_fill(struct snapshot_job *job);

#endif
