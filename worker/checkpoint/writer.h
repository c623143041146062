/* Writes one part of a checkpoint of format 2: the pieces that the pool lacks, and a listing. It blocks. */
#ifndef WORKER_CHECKPOINT_WRITER_H
#define WORKER_CHECKPOINT_WRITER_H

#include "worker/checkpoint/index.h"
#include "worker/checkpoint/inventory.h"

struct writer {
    const struct pool *pool;
    uint64_t seed;
    const struct inventory *previous; /* Borrowed, or NULL. */
    struct inventory *inventory;      /* Borrowed: the new one. */
    struct map usable;                /* Of struct piece: those that need not be stored. */
    int64_t written;

    enum part_kind part;
    struct index_part *result;
    struct pack pack; /* The one that `stream` writes. */
    struct store_stream *stream;
    struct buffer records; /* The listing's next piece. */
};

/* Set `pool`, `previous`, `inventory`, `part` and `result` first. `stored` is from pool_list. */
void writer_begin(struct writer *writer, const json_t *stored);
/* Completes `result`, unless there has been a failure, and frees the rest. */
int writer_end(struct writer *writer);

/* Stores up to PIECE_MAX_BYTES, unless they are there already. They are kept only if an extent names them. */
int writer_put(struct writer *writer, const void *data, size_t size, struct piece *piece);
/* Adds a record to the listing. `identity` stays the same for as long as the record is about the same thing.
 */
int writer_add_record(struct writer *writer, const struct buffer *record, const struct digest *identity);
int writer_add_extent(struct writer *writer, const struct extent *extent);

#endif
