#include "worker/checkpoint/reader.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "kernelgate/memory.h"
#include "worker/checkpoint/part.h"

enum {
    WINDOW_COUNT = 4,
    WINDOW_MIN_BYTES = 64 * 1024,
    WINDOW_MAX_BYTES = 4 << 20,
    WINDOW_GROWTH = 4,
};

/* A stretch of a pack that has been fetched. A request for each piece would make S3 very slow. */
struct window {
    struct pack_id pack;
    struct store_stream *stream;
    int64_t offset;
    struct buffer bytes;
    uint64_t used_at;
};

struct reader {
    const struct pool *pool;
    uint64_t seed;
    enum part_kind kind;
    const struct index_part *part;
    struct inventory *inventory;
    struct window windows[WINDOW_COUNT];
    uint64_t uses;
    size_t listed; /* How many of the listing's pieces have been read. */
    struct buffer records;
    struct cursor cursor; /* In `records`. */
};

struct reader *reader_new(const struct pool *pool, const struct index *index, enum part_kind part,
                          struct inventory *inventory)
{
    struct reader *reader = memory_new(sizeof *reader);
    *reader = (struct reader){pool, pool_seed(pool), part, &index->parts[part], inventory};
    return reader;
}

void reader_free(struct reader *reader)
{
    for (size_t i = 0; i < WINDOW_COUNT; i++) {
        store_close(reader->windows[i].stream);
        buffer_free(&reader->windows[i].bytes);
    }
    buffer_free(&reader->records);
    free(reader);
}

static void *damaged(const struct reader *reader, const char *how)
{
    part_damaged(PART_NAMES[reader->kind], how, reader->pool->failure);
    return NULL;
}

static bool is_on(const struct window *window, const struct pack_id *pack)
{
    return window->stream && memcmp(&window->pack, pack, sizeof *pack) == 0;
}

static bool holds(const struct window *window, const struct piece *piece)
{
    return is_on(window, &piece->pack) && piece->offset >= window->offset &&
           (int64_t)piece->offset + piece->size <= window->offset + (int64_t)window->bytes.size;
}

static bool leads_to(const struct window *window, const struct piece *piece)
{
    return is_on(window, &piece->pack) && piece->offset >= window->offset &&
           piece->offset <= window->offset + 2 * (int64_t)window->bytes.size;
}

/* One that holds the piece; or else one that it follows; or else the one that has gone unused longest. */
static struct window *choose_window(struct reader *reader, const struct piece *piece)
{
    struct window *before = NULL, *oldest = reader->windows;
    for (struct window *window = reader->windows; window < reader->windows + WINDOW_COUNT; window++) {
        if (holds(window, piece))
            return window;
        before = leads_to(window, piece) ? window : before;
        oldest = window->used_at < oldest->used_at ? window : oldest;
    }
    return before ? before : oldest;
}

/* It fetches more each time while a pack is being read in order, and little where pieces are scattered. */
static int fetch(const struct reader *reader, struct window *window, const struct piece *piece,
                 const struct pack *pack)
{
    const struct pool *pool = reader->pool;
    int64_t size = piece->offset == 0        ? WINDOW_MAX_BYTES
                   : leads_to(window, piece) ? WINDOW_GROWTH * (int64_t)window->bytes.size
                                             : WINDOW_MIN_BYTES;
    size = MIN(size, MIN(WINDOW_MAX_BYTES, pack->size - piece->offset));
    size = MAX(size, piece->size);
    if (!is_on(window, &piece->pack)) {
        store_close(window->stream);
        window->pack = piece->pack;
        window->stream = store_open(pool->store, pool->id.group, pack_name(reader->kind, piece->pack).text,
                                    pool->stop, pool->failure);
    }
    window->offset = piece->offset;
    buffer_truncate(&window->bytes, 0);
    char *room = buffer_reserve(&window->bytes, size);
    ssize_t count =
        window->stream ? store_read_at(window->stream, piece->offset, room, size, pool->failure) : -1;
    if (count < 0)
        return part_explain_missing(PART_NAMES[reader->kind], pool->failure);
    buffer_commit(&window->bytes, count);
    return 0;
}

static const void *read_piece(struct reader *reader, const struct piece *piece)
{
    const struct pack *pack = map_find(&reader->part->packs, &piece->pack);
    if (!pack || piece->size == 0 || piece->size > PIECE_MAX_BYTES)
        return damaged(reader, "cannot be read");
    struct window *window = choose_window(reader, piece);
    window->used_at = ++reader->uses;
    if (pool_check_stop(reader->pool) != 0 ||
        (!holds(window, piece) && fetch(reader, window, piece, pack) != 0))
        return NULL;
    if (!holds(window, piece))
        return damaged(reader, "is cut short");
    const char *data = window->bytes.data + (piece->offset - window->offset);
    struct digest digest = digest_of(data, piece->size, reader->seed);
    if (!digest_equal(&digest, &piece->digest))
        return damaged(reader, "fails its checksum");
    inventory_add_piece(reader->inventory, piece, pack);
    return data;
}

struct cursor *reader_next_record(struct reader *reader)
{
    if (reader->cursor.size > 0)
        return &reader->cursor;
    if (reader->listed == reader->part->listing.size / sizeof(struct piece))
        return NULL;
    const struct piece *piece = (const struct piece *)reader->part->listing.data + reader->listed++;
    const void *data = read_piece(reader, piece);
    if (!data)
        return NULL;
    buffer_truncate(&reader->records, 0);
    buffer_append(&reader->records, data, piece->size);
    reader->cursor = (struct cursor){reader->records.data, reader->records.size};
    return &reader->cursor;
}

const void *reader_next_extent(struct reader *reader, struct extent *extent)
{
    struct cursor *record = reader_next_record(reader);
    if (!record)
        return NULL;
    extent->offset = (int64_t)take_number(record, 8);
    extent->piece = take_piece(record);
    return read_piece(reader, &extent->piece);
}
