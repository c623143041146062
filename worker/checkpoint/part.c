#include "worker/checkpoint/part.h"

#include <assert.h>
#include <endian.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "kernelgate/memory.h"

#define MAGIC "kernelgate\0"

struct part_header {
    char magic[sizeof MAGIC];
    uint32_t format;
};

struct block {
    uint64_t size;
    uint64_t checksum;
    char data[PART_BLOCK_BYTES];
};

enum {
    BLOCK_HEADER_BYTES = offsetof(struct block, data)
};

struct part {
    struct store_stream *stream;
    const char *name;
    const atomic_bool *stop;
    struct failure *failure;
    uint64_t seed; /* Differs for each block of each part, so one that is out of place counts as damaged. */
    int64_t size;
    size_t filled;
    bool ended;
    struct block block;
};

static struct part *part_new(struct store_stream *stream, const struct checkpoint_id *id, const char *name,
                             const atomic_bool *stop, struct failure *failure)
{
    struct part *part = memory_new(sizeof *part);
    part->stream = stream;
    part->name = name;
    part->stop = stop;
    part->failure = failure;
    part->seed = XXH3_64bits_withSeed(name, strlen(name), XXH3_64bits(id->group, strlen(id->group)));
    return part;
}

void part_close(struct part *part)
{
    if (part)
        store_close(part->stream);
    free(part);
}

int64_t part_size(const struct part *part)
{
    return part->size;
}

static int check_stop(const struct part *part)
{
    if (part->stop && *part->stop)
        return failure_set(part->failure, FAILURE_UNAVAILABLE, "The checkpoint was cancelled.");
    return 0;
}

struct part *part_create(struct store *store, const struct checkpoint_id *id, const char *name,
                         const atomic_bool *stop, struct failure *failure)
{
    struct part_header header = {MAGIC, htole32(id->format)};
    struct store_stream *stream = store_create(store, id->group, name, stop, failure);
    if (stream && store_write(stream, &header, sizeof header, failure) == 0)
        return part_new(stream, id, name, stop, failure);
    store_close(stream);
    return NULL;
}

static int write_block(struct part *part)
{
    size_t size = part->filled;
    part->filled = 0;
    part->block.size = htole64(size);
    part->block.checksum = htole64(XXH3_64bits_withSeed(part->block.data, size, part->seed++));
    if (check_stop(part) != 0)
        return part->failure->code;
    return store_write(part->stream, &part->block, BLOCK_HEADER_BYTES + size, part->failure);
}

void *part_room(struct part *part, size_t *size)
{
    *size = PART_BLOCK_BYTES - part->filled;
    return part->block.data + part->filled;
}

int part_advance(struct part *part, size_t size)
{
    assert(size <= PART_BLOCK_BYTES - part->filled);
    part->filled += size;
    part->size += (int64_t)size;
    return part->filled == PART_BLOCK_BYTES ? write_block(part) : 0;
}

int part_write(struct part *part, const void *data, size_t size)
{
    int rv = 0;
    for (size_t done = 0, count; done < size && rv == 0; done += count) {
        void *room = part_room(part, &count);
        count = count < size - done ? count : size - done;
        memcpy(room, (const char *)data + done, count);
        rv = part_advance(part, count);
    }
    return rv;
}

int part_finish(struct part *part)
{
    /* An empty block marks the end, so that a part that was cut short cannot pass for a whole one. */
    if ((part->filled > 0 && write_block(part) != 0) || write_block(part) != 0)
        return part->failure->code;
    return store_commit(part->stream, part->failure);
}

int part_damaged(const char *name, const char *how, struct failure *failure)
{
    return failure_set(failure, FAILURE_CONFLICT, "The checkpoint is damaged: its %s part %s.", name, how);
}

int part_explain_missing(const char *name, struct failure *failure)
{
    if (failure->code != FAILURE_NOT_FOUND)
        return failure->code;
    return failure_set(
        failure, FAILURE_CONFLICT,
        "The checkpoint's %s part is missing from the store: it has expired or been deleted, or the "
        "workers do not all share one store.url.",
        name);
}

static int read_exactly(struct part *part, void *data, size_t size)
{
    ssize_t count = store_read(part->stream, data, size, part->failure);
    if (count < 0)
        return part_explain_missing(part->name, part->failure);
    return (size_t)count == size ? 0 : part_damaged(part->name, "is cut short", part->failure);
}

struct part *part_open(struct store *store, const struct checkpoint_id *id, const char *name,
                       const atomic_bool *stop, struct failure *failure)
{
    struct store_stream *stream = store_open(store, id->group, name, stop, failure);
    if (!stream) {
        part_explain_missing(name, failure);
        return NULL;
    }
    struct part *part = part_new(stream, id, name, stop, failure);
    struct part_header header;
    int rv = read_exactly(part, &header, sizeof header);
    if (rv == 0 && memcmp(header.magic, MAGIC, sizeof MAGIC) != 0)
        rv = part_damaged(name, "does not begin as it should", failure);
    if (rv == 0 && le32toh(header.format) != (uint32_t)id->format)
        rv = failure_set(failure, FAILURE_CONFLICT,
                         "The checkpoint's %s part has format %u, where its description says %d.", name,
                         le32toh(header.format), id->format);
    if (rv == 0)
        return part;
    part_close(part);
    return NULL;
}

ssize_t part_read(struct part *part, const void **data)
{
    struct block *block = &part->block;
    *data = block->data;
    if (part->ended)
        return 0;
    if (check_stop(part) != 0 || read_exactly(part, block, BLOCK_HEADER_BYTES) != 0)
        return -1;
    uint64_t size = le64toh(block->size);
    if (size <= PART_BLOCK_BYTES && read_exactly(part, block->data, size) != 0)
        return -1;
    if (size > PART_BLOCK_BYTES ||
        le64toh(block->checksum) != XXH3_64bits_withSeed(block->data, size, part->seed++)) {
        part_damaged(part->name, "fails its checksum", part->failure);
        return -1;
    }
    part->size += (int64_t)size;
    part->ended = size == 0;
    return (ssize_t)size;
}
