#include "worker/checkpoint/index.h"

#include "worker/checkpoint/part.h"

static void put_part(struct buffer *out, const struct index_part *part)
{
    const struct piece *listing = (const struct piece *)part->listing.data;
    size_t listing_count = part->listing.size / sizeof *listing;
    put_number(out, part->bytes, 8);
    put_number(out, part->packs.count, 4);
    put_number(out, listing_count, 4);
    for (size_t i = 0; i < part->packs.count; i++) {
        const struct pack *pack = map_at(&part->packs, i);
        put_number(out, pack->id.save, 8);
        put_number(out, pack->id.number, 4);
        put_number(out, pack->size, 4);
    }
    for (size_t i = 0; i < listing_count; i++)
        put_piece(out, &listing[i]);
}

int index_write(const struct index *index, const struct pool *pool, int64_t *written)
{
    struct buffer bytes = {0};
    for (enum part_kind part = 0; part < PART_KINDS; part++)
        put_part(&bytes, &index->parts[part]);
    struct name name = index_name(pool->id.save);
    struct part *object = part_create(pool->store, &pool->id, name.text, pool->stop, pool->failure);
    if (object && part_write(object, bytes.data, bytes.size) == 0)
        part_finish(object);
    part_close(object);
    *written += (int64_t)bytes.size;
    buffer_free(&bytes);
    return pool->failure->code;
}

static void take_part(struct cursor *in, struct index_part *part)
{
    part->bytes = (int64_t)take_number(in, 8);
    uint64_t pack_count = take_number(in, 4), listing_count = take_number(in, 4);
    part->packs.item_size = sizeof(struct pack);
    for (; pack_count > 0 && !in->overrun; pack_count--) {
        struct pack pack = {.id.save = take_number(in, 8)};
        pack.id.number = take_number(in, 4);
        pack.size = (int64_t)take_number(in, 4);
        map_add(&part->packs, &pack);
    }
    for (; listing_count > 0 && !in->overrun; listing_count--) {
        struct piece piece = take_piece(in);
        buffer_append(&part->listing, &piece, sizeof piece);
    }
}

int index_read(struct index *index, const struct pool *pool)
{
    struct name name = index_name(pool->id.save);
    struct part *object = part_open(pool->store, &pool->id, name.text, pool->stop, pool->failure);
    struct buffer bytes = {0};
    const void *block;
    for (ssize_t size; object && (size = part_read(object, &block)) > 0;)
        buffer_append(&bytes, block, size);
    part_close(object);

    struct cursor in = {bytes.data, bytes.size};
    for (enum part_kind part = 0; part < PART_KINDS; part++)
        take_part(&in, &index->parts[part]);
    buffer_free(&bytes);
    if (!pool->failure->code && (in.overrun || in.size > 0))
        failure_set(pool->failure, FAILURE_CONFLICT, "The checkpoint is damaged: its index cannot be read.");
    return pool->failure->code;
}

void index_free(struct index *index)
{
    for (enum part_kind part = 0; part < PART_KINDS; part++) {
        map_free(&index->parts[part].packs);
        buffer_free(&index->parts[part].listing);
    }
}
