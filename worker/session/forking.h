/*
 * A `fork` that is under way. It finds the point to copy, if it needs one, and claims the copies' names. Then
 * it makes them live, if it can (fork_live.c), and whichever are left through a checkpoint (fork_saved.c).
 */
#ifndef KERNELGATE_SESSION_FORKING_H
#define KERNELGATE_SESSION_FORKING_H

#include "worker/session/session.h"

enum copy_stage {
    COPY_CLAIMING,
    COPY_RESERVED, /* It has its name, and waits for a checkpoint or to be made live. */
    COPY_OPENING,
    COPY_READY,
};

/* One copy's place in the fork. */
struct fork_copy {
    struct fork *fork;
    char name[ID_SIZE];
    enum copy_stage stage;
    struct session *session; /* NULL until it is claimed, and once it has ended. */
    bool is_live, borrows_checkpoint;
    struct volume *volume;        /* Held while it is opened live. */
    struct snapshot_job *filling; /* Of that volume. */
};

struct fork {
    struct session *original; /* NULL once the fork is over. It is freed when no claim is open either. */
    json_t *request;          /* Held. */
    enum {
        FORK_FINDING_POINT,
        FORK_CLAIMING,
        FORK_TAKING_SNAPSHOTS,
        FORK_OPENING_LIVE,
        FORK_SAVING,
        FORK_OPENING_SAVED,
    } stage;
    size_t open_claims;
    struct failure failure; /* The first that ends it. */
    char *why_inexact;      /* Why a live fork went through a checkpoint, or NULL. */
    bool woke_original;
    json_t *skipped;

    struct link_point *point;         /* Held, or NULL. */
    int64_t cell_count;               /* As of the state that is copied. */
    struct snapshot *home, *packages; /* Held, or NULL. */
    struct snapshot_job *taking;
    struct saver *saver;
    json_t *shared_checkpoint; /* One that several copies load, and none owns; or NULL. */
    struct checkpoint_job *duplicating;

    size_t count;
    struct fork_copy copies[];
};

/* forking.c */
void fork_fail(struct fork *fork, const struct failure *failure);
/* Keeps the first reason. */
void fork_note_inexact(struct fork *fork, const char *why);
/* Adds the entries that the reply does not have yet. */
void fork_add_skipped(struct fork *fork, const json_t *skipped);
const char *fork_mark(const struct fork *fork);
/* The first at that stage, or NULL. */
struct fork_copy *fork_find_copy(struct fork *fork, enum copy_stage stage);
/* How many of the copies this worker has no room for. */
int64_t fork_excess(const struct fork *fork);

/* fork_live.c */
/* False, with the reason noted, if no copy can be live. */
bool fork_live_is_possible(struct fork *fork);
void fork_live_take_snapshots(struct fork *fork);
void fork_live_open_copies(struct fork *fork);
void fork_live_stop(struct fork *fork);

/* fork_saved.c */
void fork_saved_open_copies(struct fork *fork, json_t *checkpoint);
void fork_saved_stop(struct fork *fork);

#endif
