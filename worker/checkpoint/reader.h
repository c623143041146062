/*
 * Reads one part of a checkpoint of format 2. It gives out no byte that has not been verified. Damage is
 * `conflict`. It blocks.
 */
#ifndef WORKER_CHECKPOINT_READER_H
#define WORKER_CHECKPOINT_READER_H

#include "worker/checkpoint/index.h"
#include "worker/checkpoint/inventory.h"

struct reader;

/* All are borrowed. Each piece that is verified is noted in `inventory`. */
struct reader *reader_new(const struct pool *pool, const struct index *index, enum part_kind part,
                          struct inventory *inventory);
void reader_free(struct reader *reader);

/* Where to take the listing's next record from, until the next call. NULL at the end, and on failure. */
struct cursor *reader_next_record(struct reader *reader);
/* Takes the next record as an extent, and gives its bytes until the next call. NULL as above. */
const void *reader_next_extent(struct reader *reader, struct extent *extent);

#endif
