/* What the files of worker/folders share. */
#ifndef WORKER_FOLDERS_INTERNAL_H
#define WORKER_FOLDERS_INTERNAL_H

#include <sys/queue.h>

#include "kernelgate/json.h"
#include "kernelgate/log.h"
#include "worker/folders/folders.h"

enum {
    BOOT_ID_SIZE = 40
};

enum folder_state {
    FOLDER_IN_USE,   /* Its session is this worker's. */
    FOLDER_LEAVING,  /* Its session was saved, and its release is on the way to Redis. */
    FOLDER_KEPT,     /* It is offered. */
    FOLDER_UNWANTED, /* It goes once nothing points to it. */
};

enum offer_state {
    OFFER_NONE,
    OFFER_UNDER_WAY,
    OFFER_OUTDATED, /* A session took the folder meanwhile, so the answer does not count. */
};

struct folder {
    TAILQ_ENTRY(folder) link;
    struct folders *folders;
    enum folder_state state;
    int users;             /* Sessions that have not put it back. */
    struct volume *volume; /* Held. */
    /* As on disk: the session's identity, and outside?, restored_in_boot?, lacks_dependencies, checkpoint? */
    json_t *record;
    bool record_failed;
    uint64_t sync_round; /* The last in which it had its turn. */
    bool is_unfit;       /* No session may resume in it. */

    char *farewell;    /* Set until Redis has confirmed the record's checkpoint. */
    bool was_recorded; /* Redis has confirmed it. */

    enum offer_state offer;
    uint64_t offer_at_ms;
    bool offer_whole;
    bool is_outdated; /* Its session is known to have run elsewhere. */

    /* A lost session's time counts from when it is found lost, which can be long after its last renewal. */
    struct checkpoint_base *lease; /* Keeps its checkpoint until it works here again, or NULL. */
    bool awaits_answer;            /* It may need one, and Redis has yet to say. */

    struct checkpoint_job *packing;
    json_t *parcel; /* Stored, and not yet known to Redis. */
    int parcels_begun;
    uint64_t pack_at_ms;
};

struct folders {
    uv_loop_t *loop;
    const struct volume_roots *roots;
    struct checkpoints *checkpoints;
    struct bus_worker *bus; /* NULL until it has registered. */
    TAILQ_HEAD(, folder) list;
    size_t kept_count; /* At the last tick. */
    uv_timer_t timer;
    struct sync_job *sync_job; /* Or NULL. */
    uint64_t sync_round;
    char boot_id[BOOT_ID_SIZE];
};

/* folders.c */
void folder_log(const struct folder *folder, enum log_level level, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void folder_confirm(struct folder *folder);
/* Of the session that is to resume in it. `checkpoint` may be NULL. */
void folder_lease(struct folder *folder, const json_t *checkpoint);
/* May free it. */
void folder_drop(struct folder *folder);
void folder_free_if_unwanted(struct folder *folder);

/* offering.c */
void offering_begin(struct folder *folder);

/* syncing.c */
/* Puts on disk, from another thread, what has been written of the folders' records and is due of their files.
 */
void syncing_begin(struct folders *folders);
/* The same for a worker that stops. The loop runs on until that is done. */
void syncing_finish(struct folders *folders);

#endif
