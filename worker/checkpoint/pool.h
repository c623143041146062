/*
 * A pool is the group in the store that holds one session's checkpoints of format 2. All of this blocks.
 *
 * Any worker may delete from a pool, at any time and more than once, while the session's own worker saves to
 * it. That needs no lock, because a save names only its own packs and those of the checkpoint that it builds
 * on. So once a checkpoint is recorded, whatever is no newer and is not named by it will never be named
 * again.
 */
#ifndef WORKER_CHECKPOINT_POOL_H
#define WORKER_CHECKPOINT_POOL_H

#include "worker/checkpoint/id.h"
#include "worker/store/store.h"

/* A pool, as seen from one of its checkpoints. Calls on it return 0, or the code that is in `failure`. */
struct pool {
    struct store *store;
    struct checkpoint_id id;
    const atomic_bool *stop;
    struct failure *failure;
};

/* For its digests. It is random, so nobody can prepare two files that would be taken for one. */
uint64_t pool_seed(const struct pool *pool);
int pool_check_stop(const struct pool *pool);
/* An object with a member for each name in the pool; NULL on failure. */
json_t *pool_list(const struct pool *pool);

/* Keeps the pool from being swept until then. */
int pool_renew(const struct pool *pool, int64_t until_ms);
/* For a pool whose name says that it has expired: deletes it, unless it has been renewed. */
int pool_sweep(const struct pool *pool);

/* The checkpoint has been recorded: deletes the older ones, and the remains of saves that never ended. */
int pool_prune(const struct pool *pool);
/* The save will never be recorded: deletes what it wrote. */
int pool_abandon(const struct pool *pool);
/* The checkpoint was its session's last: deletes the pool. */
int pool_delete(const struct pool *pool);

#endif
