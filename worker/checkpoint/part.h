/*
 * A part of a checkpoint of format 1, or the index of one of format 2: a stream of bytes in checksummed
 * blocks. A reader is given no byte that has not been verified, so nothing damaged is ever unpacked or
 * unpickled. All of it blocks. docs/store.md has the layout.
 */
#ifndef WORKER_CHECKPOINT_PART_H
#define WORKER_CHECKPOINT_PART_H

#include <stdint.h>

#include "worker/checkpoint/id.h"
#include "worker/store/store.h"

enum {
    PART_BLOCK_BYTES = 256 * 1024,
};

struct part;

/* These keep `failure`, and report every later failure of the part there. NULL on failure. */
struct part *part_create(struct store *store, const struct checkpoint_id *id, const char *name,
                         const atomic_bool *stop, struct failure *failure);
struct part *part_open(struct store *store, const struct checkpoint_id *id, const char *name,
                       const atomic_bool *stop, struct failure *failure);
/* Accepts NULL. */
void part_close(struct part *part);

int part_write(struct part *part, const void *data, size_t size);
/* To write without a copy: part_room gives space for `*size` bytes, and part_advance takes those filled. */
void *part_room(struct part *part, size_t *size);
int part_advance(struct part *part, size_t size);
int part_finish(struct part *part);

/* The next block, valid until the next call; 0 at the end, and -1 on failure. Damage is `conflict`. */
ssize_t part_read(struct part *part, const void **data);

/* The bytes written or read so far. */
int64_t part_size(const struct part *part);

/* Both give the failure's code. The second turns the store's `not_found` into words about that part. */
int part_damaged(const char *name, const char *how, struct failure *failure);
int part_explain_missing(const char *name, struct failure *failure);

#endif
