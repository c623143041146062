#include "worker/checkpoint/piece.h"

#include <endian.h>
#include <string.h>
#include <xxhash.h>

const char *const PART_NAMES[PART_KINDS] = {"variables", "files", "packages"};

struct digest digest_of(const void *data, size_t size, uint64_t seed)
{
    struct digest digest;
    XXH128_canonicalFromHash((XXH128_canonical_t *)&digest, XXH3_128bits_withSeed(data, size, seed));
    return digest;
}

bool digest_equal(const struct digest *left, const struct digest *right)
{
    return memcmp(left, right, sizeof *left) == 0;
}

void put_number(struct buffer *out, uint64_t number, size_t bytes)
{
    number = htole64(number);
    buffer_append(out, &number, bytes);
}

void put_piece(struct buffer *out, const struct piece *piece)
{
    buffer_append(out, &piece->digest, sizeof piece->digest);
    put_number(out, piece->pack.save, 8);
    put_number(out, piece->pack.number, 4);
    put_number(out, piece->offset, 4);
    put_number(out, piece->size, 4);
}

/* NULL if there is not that much. */
static const char *take(struct cursor *in, size_t size)
{
    in->overrun |= size > in->size;
    if (in->overrun)
        return NULL;
    in->data += size;
    in->size -= size;
    return in->data - size;
}

uint64_t take_number(struct cursor *in, size_t bytes)
{
    uint64_t number = 0;
    const char *data = take(in, bytes);
    if (data)
        memcpy(&number, data, bytes);
    return le64toh(number);
}

struct piece take_piece(struct cursor *in)
{
    struct piece piece = {0};
    const char *digest = take(in, sizeof piece.digest);
    if (digest)
        memcpy(&piece.digest, digest, sizeof piece.digest);
    piece.pack.save = take_number(in, 8);
    piece.pack.number = take_number(in, 4);
    piece.offset = (uint32_t)take_number(in, 4);
    piece.size = (uint32_t)take_number(in, 4);
    return piece;
}

const char *take_text(struct cursor *in)
{
    const char *text = take(in, (in->size > 0 ? strnlen(in->data, in->size) : 0) + 1);
    return text ? text : "";
}
