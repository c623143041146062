#include "worker/checkpoint/ledger.h"

#include <stdlib.h>

#include "kernelgate/memory.h"

enum {
    EXTENTS_MAX_BYTES = 64 << 20
};

struct known_file {
    struct digest stamp;
    uint32_t start, size; /* In the ledger's `extents`. */
};

struct ledger *ledger_new(void)
{
    struct ledger *ledger = memory_new(sizeof *ledger);
    ledger->references = 1;
    ledger->packs.item_size = sizeof(struct pack);
    ledger->pieces.item_size = sizeof(struct piece);
    ledger->files.item_size = sizeof(struct known_file);
    ledger->extents.max_size = EXTENTS_MAX_BYTES;
    return ledger;
}

struct ledger *ledger_hold(struct ledger *ledger)
{
    if (ledger)
        ledger->references++;
    return ledger;
}

void ledger_release(struct ledger *ledger)
{
    if (!ledger || --ledger->references > 0)
        return;
    map_free(&ledger->packs);
    map_free(&ledger->pieces);
    map_free(&ledger->files);
    buffer_free(&ledger->extents);
    free(ledger);
}

void ledger_add_piece(struct ledger *ledger, const struct piece *piece, const struct pack *pack)
{
    struct pack *noted = map_add(&ledger->packs, &(struct pack){pack->id, pack->size});
    if (map_find(&ledger->pieces, piece))
        return;
    noted->live_bytes += piece->size;
    map_offer(&ledger->pieces, piece);
}

void ledger_add_file(struct ledger *ledger, const struct digest *stamp, const struct buffer *extents)
{
    struct known_file file = {*stamp, (uint32_t)ledger->extents.size, (uint32_t)extents->size};
    if (extents->size > 0 && buffer_append(&ledger->extents, extents->data, extents->size))
        map_offer(&ledger->files, &file);
}

bool ledger_find_file(const struct ledger *ledger, const struct digest *stamp, struct buffer *extents)
{
    const struct known_file *file = ledger ? map_find(&ledger->files, stamp) : NULL;
    return file && buffer_append(extents, ledger->extents.data + file->start, file->size);
}
