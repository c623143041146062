/* The one object from which all of a checkpoint of format 2 is found. It is written last. Both calls block.
 */
#ifndef WORKER_CHECKPOINT_INDEX_H
#define WORKER_CHECKPOINT_INDEX_H

#include "worker/checkpoint/map.h"
#include "worker/checkpoint/pool.h"

struct index_part {
    int64_t bytes;         /* Of the variables or the files themselves. */
    struct map packs;      /* Of struct pack: all that the part needs. */
    struct buffer listing; /* Of struct piece. Their bytes are records, which name the part's other pieces. */
};

/* Zero it to begin, and free it whatever happens. */
struct index {
    struct index_part parts[PART_KINDS];
};

/* Adds the bytes that it wrote to `*written`. */
int index_write(const struct index *index, const struct pool *pool, int64_t *written);
/* Damage is `conflict`. */
int index_read(struct index *index, const struct pool *pool);
void index_free(struct index *index);

#endif
