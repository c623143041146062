/* Where in the store a checkpoint is, and the names of its objects. */
#ifndef WORKER_CHECKPOINT_ID_H
#define WORKER_CHECKPOINT_ID_H

#include "worker/checkpoint/piece.h"

enum {
    NEWEST_FORMAT = 2,
    GROUP_NAME_SIZE = 48,
    NAME_SIZE = 72,
    SAVE_DIGITS = 16,
};

/*
 * In format 1 a checkpoint has a group to itself. In format 2 the group is a pool, which one session's
 * checkpoints share. A group's name holds the time at which it expires, so sweeping needs no record and finds
 * abandoned saves. A pool lives longer if it holds a lease.
 */
struct checkpoint_id {
    int format; /* 0 for none. */
    char group[GROUP_NAME_SIZE];
    /* In format 2. The upper half counts the pool's saves. The lower is random, and tells rivals apart. */
    uint64_t save;
};

struct name {
    char text[NAME_SIZE];
};

/* What the names of that format's groups begin with. */
const char *id_prefix(int format);
/* The first in a new group. */
struct checkpoint_id id_new(int format, int64_t expires_at_ms);
struct checkpoint_id id_next(const struct checkpoint_id *previous);
bool id_shares_pool(const struct checkpoint_id *left, const struct checkpoint_id *right);
uint32_t save_generation(uint64_t save);

struct name id_to_text(const struct checkpoint_id *id);
bool id_from_text(struct checkpoint_id *id, int format, const char *text);
/* 0 for anything that is not the name of such a group. */
int64_t group_expiry_ms(int format, const char *group);

struct name index_name(uint64_t save);
struct name pack_name(enum part_kind part, struct pack_id pack);
/* The save that wrote the object of that name, or 0. */
uint64_t object_save(const char *name);

#endif
