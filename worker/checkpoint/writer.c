#include "worker/checkpoint/writer.h"

#include <assert.h>

#include "worker/checkpoint/reuse.h"

enum {
    RECORDS_PER_PIECE = 128 /* On average. */
};

void writer_begin(struct writer *writer, const json_t *stored)
{
    writer->seed = pool_seed(writer->pool);
    writer->usable.item_size = sizeof(struct piece);
    writer->pack.id.save = writer->pool->id.save;
    if (writer->previous) {
        map_expect(&writer->usable, writer->previous->pieces.count);
        map_expect(&writer->inventory->pieces, writer->previous->pieces.count);
        map_expect(&writer->inventory->files, writer->previous->files.count);
    }
    reuse_choose(&writer->usable, writer->previous, writer->part, stored);
}

static int end_pack(struct writer *writer)
{
    if (!writer->stream)
        return 0;
    int rv = store_commit(writer->stream, writer->pool->failure);
    store_close(writer->stream);
    writer->stream = NULL;
    ((struct pack *)map_add(&writer->inventory->packs, &writer->pack))->size = writer->pack.size;
    writer->pack.id.number++;
    writer->pack.size = 0;
    return rv;
}

int writer_put(struct writer *writer, const void *data, size_t size, struct piece *piece)
{
    assert(size > 0 && size <= PIECE_MAX_BYTES);
    const struct pool *pool = writer->pool;
    if (pool_check_stop(pool) != 0)
        return pool->failure->code;
    struct digest digest = digest_of(data, size, writer->seed);
    const struct piece *stored = map_find(&writer->usable, &digest);
    if (stored) {
        *piece = *stored;
        return 0;
    }
    /* Never quite full: S3 would end such a pack with an empty segment. */
    if (writer->pack.size + (int64_t)size >= PACK_MAX_BYTES && end_pack(writer) != 0)
        return pool->failure->code;
    if (!writer->stream)
        writer->stream =
            store_create(pool->store, pool->id.group, pack_name(writer->part, writer->pack.id).text,
                         pool->stop, pool->failure);
    if (!writer->stream || store_write(writer->stream, data, size, pool->failure) != 0)
        return pool->failure->code;
    *piece = (struct piece){digest, writer->pack.id, (uint32_t)writer->pack.size, (uint32_t)size};
    map_offer(&writer->usable, piece);
    writer->pack.size += (int64_t)size;
    writer->written += (int64_t)size;
    return 0;
}

static void name_piece(struct writer *writer, const struct piece *piece)
{
    /* One of this save's own packs gets its size in end_pack. */
    const struct pack *old = writer->previous ? map_find(&writer->previous->packs, &piece->pack) : NULL;
    inventory_add_piece(writer->inventory, piece, old ? old : &(struct pack){piece->pack});
}

static int flush_records(struct writer *writer)
{
    struct piece piece;
    if (writer->records.size == 0)
        return 0;
    if (writer_put(writer, writer->records.data, writer->records.size, &piece) != 0)
        return writer->pool->failure->code;
    name_piece(writer, &piece);
    buffer_append(&writer->result->listing, &piece, sizeof piece);
    buffer_truncate(&writer->records, 0);
    return 0;
}

int writer_add_record(struct writer *writer, const struct buffer *record, const struct digest *identity)
{
    if (writer->records.size + record->size > PIECE_MAX_BYTES && flush_records(writer) != 0)
        return writer->pool->failure->code;
    buffer_append(&writer->records, record->data, record->size);
    /* The records themselves say where the listing is cut, so a new one changes only the piece it falls in.
     */
    return identity->bytes[0] % RECORDS_PER_PIECE == 0 ? flush_records(writer) : 0;
}

int writer_add_extent(struct writer *writer, const struct extent *extent)
{
    struct buffer record = {0};
    put_number(&record, extent->offset, 8);
    put_piece(&record, &extent->piece);
    name_piece(writer, &extent->piece);
    writer->result->bytes += extent->piece.size;
    int rv = writer_add_record(writer, &record, &extent->piece.digest);
    buffer_free(&record);
    return rv;
}

int writer_end(struct writer *writer)
{
    if (!writer->pool->failure->code && flush_records(writer) == 0 && end_pack(writer) == 0) {
        writer->result->packs.item_size = sizeof(struct pack);
        for (size_t i = 0; i < writer->inventory->packs.count; i++)
            map_add(&writer->result->packs, map_at(&writer->inventory->packs, i));
    }
    store_close(writer->stream);
    map_free(&writer->usable);
    buffer_free(&writer->records);
    return writer->pool->failure->code;
}
