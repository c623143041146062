/*
 * What a worker remembers of one part of a session's last checkpoint, so that the next save can leave out
 * what is stored already. It holds only pieces that this worker wrote, or read and verified: no save builds
 * on one that was found damaged. What it lacks is merely stored again.
 *
 * One thread fills it in, and it never changes afterwards.
 */
#ifndef WORKER_CHECKPOINT_INVENTORY_H
#define WORKER_CHECKPOINT_INVENTORY_H

#include "worker/checkpoint/map.h"
#include "worker/checkpoint/piece.h"

struct inventory {
    _Atomic int references;
    struct map packs;      /* Of struct pack. */
    struct map pieces;     /* Of struct piece. */
    struct map files;      /* By stamp; see stamp.h. */
    struct buffer extents; /* Those of the files. */
};

struct inventory *inventory_new(void);
/* Both accept NULL. */
struct inventory *inventory_hold(struct inventory *inventory);
void inventory_release(struct inventory *inventory);

/* Notes that the checkpoint names `piece`, which is in `pack`. */
void inventory_add_piece(struct inventory *inventory, const struct piece *piece, const struct pack *pack);
/* `extents` holds struct extent. */
void inventory_add_file(struct inventory *inventory, const struct digest *stamp,
                        const struct buffer *extents);
/* Appends to `extents`, if it knows the file. Accepts a NULL inventory. */
bool inventory_find_file(const struct inventory *inventory, const struct digest *stamp,
                         struct buffer *extents);

#endif
