/*
 * Format 2 cuts what it saves into pieces, which are known by their digests and stored end to end in packs.
 * These are its plain values, and how they are spelled in the store. docs/store.md has the layout.
 */
#ifndef WORKER_CHECKPOINT_PIECE_H
#define WORKER_CHECKPOINT_PIECE_H

#include <stdint.h>

#include "kernelgate/buffer.h"

enum {
    PIECE_MAX_BYTES = 256 * 1024, /* worker/kernel/checkpoint/pieces.py has the same. */
    PACK_MAX_BYTES = 32 << 20,
};

enum part_kind {
    PART_VARIABLES,
    PART_FILES,
    PART_PACKAGES,
    PART_KINDS,
};

extern const char *const PART_NAMES[PART_KINDS];

struct digest {
    unsigned char bytes[16];
};

struct pack_id {
    uint64_t save; /* The one that wrote it. */
    uint64_t number;
};

struct pack {
    struct pack_id id;
    int64_t size;
    int64_t live_bytes; /* Those that a checkpoint names. It is not stored. */
};

struct piece {
    struct digest digest;
    struct pack_id pack;
    uint32_t offset, size;
};

/* A piece in its place in a file. */
struct extent {
    int64_t offset;
    struct piece piece;
};

struct digest digest_of(const void *data, size_t size, uint64_t seed);
bool digest_equal(const struct digest *left, const struct digest *right);

void put_number(struct buffer *out, uint64_t number, size_t bytes);
void put_piece(struct buffer *out, const struct piece *piece);

/* Taking more than is left gives zeros, and sets `overrun`. */
struct cursor {
    const char *data;
    size_t size;
    bool overrun;
};

uint64_t take_number(struct cursor *in, size_t bytes);
struct piece take_piece(struct cursor *in);
/* Up to a zero byte, which is taken too. */
const char *take_text(struct cursor *in);

#endif
