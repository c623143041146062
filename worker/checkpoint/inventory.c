#include "worker/checkpoint/inventory.h"

#include <stdlib.h>

#include "kernelgate/memory.h"

enum {
    EXTENTS_MAX_BYTES = 64 << 20
};

struct known_file {
    struct digest stamp;
    uint32_t start, size; /* In the inventory's `extents`. */
};

struct inventory *inventory_new(void)
{
    struct inventory *inventory = memory_new(sizeof *inventory);
    inventory->references = 1;
    inventory->packs.item_size = sizeof(struct pack);
    inventory->pieces.item_size = sizeof(struct piece);
    inventory->files.item_size = sizeof(struct known_file);
    inventory->extents.max_size = EXTENTS_MAX_BYTES;
    return inventory;
}

struct inventory *inventory_hold(struct inventory *inventory)
{
    if (inventory)
        inventory->references++;
    return inventory;
}

void inventory_release(struct inventory *inventory)
{
    if (!inventory || --inventory->references > 0)
        return;
    map_free(&inventory->packs);
    map_free(&inventory->pieces);
    map_free(&inventory->files);
    buffer_free(&inventory->extents);
    free(inventory);
}

void inventory_add_piece(struct inventory *inventory, const struct piece *piece, const struct pack *pack)
{
    struct pack *noted = map_add(&inventory->packs, &(struct pack){pack->id, pack->size});
    if (map_find(&inventory->pieces, piece))
        return;
    noted->live_bytes += piece->size;
    map_offer(&inventory->pieces, piece);
}

void inventory_add_file(struct inventory *inventory, const struct digest *stamp, const struct buffer *extents)
{
    struct known_file file = {*stamp, (uint32_t)inventory->extents.size, (uint32_t)extents->size};
    if (extents->size > 0 && buffer_append(&inventory->extents, extents->data, extents->size))
        map_offer(&inventory->files, &file);
}

bool inventory_find_file(const struct inventory *inventory, const struct digest *stamp,
                         struct buffer *extents)
{
    const struct known_file *file = inventory ? map_find(&inventory->files, stamp) : NULL;
    return file && buffer_append(extents, inventory->extents.data + file->start, file->size);
}
