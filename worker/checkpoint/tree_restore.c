#include "worker/checkpoint/tree.h"

#include <errno.h>
#include <stdlib.h>

#include "kernelgate/text.h"
#include "worker/checkpoint/builder.h"
#include "worker/checkpoint/stamp.h"

struct restorer {
    struct reader *reader;
    struct inventory *inventory;
    uint64_t extent_count; /* Of the file that is being made. */
    struct buffer extents;
};

static int fill(void *context, const struct entry *entry, int fd)
{
    struct restorer *restorer = context;
    buffer_truncate(&restorer->extents, 0);
    int rv = 0;
    for (uint64_t i = 0; i < restorer->extent_count && rv == 0; i++) {
        struct extent extent;
        const void *data = reader_next_extent(restorer->reader, &extent);
        if (!data)
            return -EBADMSG;
        rv = builder_write(fd, entry, extent.offset, data, extent.piece.size);
        buffer_append(&restorer->extents, &extent, sizeof extent);
    }
    return rv;
}

static void note_stamp(void *context, int fd)
{
    struct restorer *restorer = context;
    struct stat status;
    if (fstat(fd, &status) != 0 || !stamp_will_be_sound(fd, &status))
        return;
    struct digest stamp = stamp_of(&status);
    inventory_add_file(restorer->inventory, &stamp, &restorer->extents);
}

static int make_entry(struct builder *builder, struct restorer *restorer, struct cursor *record)
{
    struct entry entry = {.kind = (enum entry_kind)take_number(record, 1)};
    entry.mode = (mode_t)take_number(record, 2);
    entry.modified.tv_sec = (time_t)take_number(record, 8);
    entry.modified.tv_nsec = (long)take_number(record, 4);
    entry.size = (int64_t)take_number(record, 8);
    restorer->extent_count = take_number(record, 4);
    char *path = text_copy(take_text(record)); /* Reading the extents may replace the record. */
    entry.path = path;
    entry.target = take_text(record);
    entry.metadata = entry.mode & TREE_HAS_METADATA ? json_object() : NULL;
    for (const char *key; entry.metadata && *(key = take_text(record));)
        json_object_set_new(entry.metadata, key, json_string(take_text(record)));
    int rv = record->overrun ? -EBADMSG : builder_add(builder, &entry);
    json_decref(entry.metadata);
    free(path);
    return rv;
}

int tree_restore(const char *folder, bool is_packages, struct reader *reader, struct inventory *inventory,
                 struct failure *failure)
{
    struct restorer restorer = {reader, inventory};
    struct builder builder = {fill, note_stamp, &restorer, is_packages};
    if (builder_open(&builder, folder, failure) != 0)
        return failure->code;
    int rv = 0;
    for (struct cursor *record; rv == 0 && (record = reader_next_record(reader));)
        rv = make_entry(&builder, &restorer, record);
    buffer_free(&restorer.extents);
    if (inventory->files.count > 0)
        stamp_wait();
    return builder_close(&builder, rv, failure);
}
