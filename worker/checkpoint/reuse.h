/*
 * Chooses the stored pieces that a save may name again. A pack stays in the store while any piece in it is
 * named, so some are withheld: the save writes those anew, and that frees packs which are tiny or mostly
 * dead.
 */
#ifndef WORKER_CHECKPOINT_REUSE_H
#define WORKER_CHECKPOINT_REUSE_H

#include <jansson.h>

#include "worker/checkpoint/inventory.h"

/* Adds to `pieces`. `stored` has a member for each object in the pool; a pack that is gone is not used. */
void reuse_choose(struct map *pieces, const struct inventory *previous, enum part_kind part,
                  const json_t *stored);

#endif
