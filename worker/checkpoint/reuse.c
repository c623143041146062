#include "worker/checkpoint/reuse.h"

#include <stdlib.h>
#include <sys/param.h>

#include "kernelgate/memory.h"
#include "worker/checkpoint/id.h"

enum {
    /* One save moves this much, and this fraction of the part. */
    BUDGET_BYTES = 128 * 1024,
    BUDGET_DIVISOR = 400,
    /* Dead bytes are left alone up to this much, and this fraction of the part. */
    TOLERATED_BYTES = 1 << 20,
    TOLERATED_DIVISOR = 10,
    TOLERATED_PACKS = 32,
    /* With this many times the part in the store, and this much more, the budget no longer holds. */
    URGENT_TIMES = 4,
    URGENT_BYTES = 16 << 20,
};

struct eviction {
    struct pack_id pack;
    int64_t bytes; /* Still to be withheld. */
};

static int by_live_bytes(const void *left, const void *right)
{
    int64_t difference = ((const struct pack *)left)->live_bytes - ((const struct pack *)right)->live_bytes;
    return (difference > 0) - (difference < 0);
}

static void plan(struct map *evictions, const struct map *all, enum part_kind part, const json_t *stored)
{
    struct pack *packs = (struct pack *)memory_copy(all->items.data, all->items.size);
    qsort(packs, all->count, sizeof *packs, by_live_bytes);
    int64_t live = 0, size = 0;
    for (size_t i = 0; i < all->count; i++) {
        live += packs[i].live_bytes;
        size += packs[i].size;
    }
    bool wasteful = size - live > TOLERATED_BYTES + live / TOLERATED_DIVISOR;
    bool urgent = size > URGENT_TIMES * live + URGENT_BYTES;
    int64_t budget = BUDGET_BYTES + live / BUDGET_DIVISOR;
    for (const struct pack *pack = packs; pack < packs + all->count; pack++) {
        struct eviction eviction = {pack->id};
        if (!json_object_get(stored, pack_name(part, pack->id).text) ||
            (urgent && pack->size > URGENT_TIMES * pack->live_bytes)) {
            eviction.bytes = pack->live_bytes;
        } else if ((wasteful && pack->size > 2 * pack->live_bytes) ||
                   (all->count > TOLERATED_PACKS && pack->live_bytes <= budget)) {
            eviction.bytes = MIN(pack->live_bytes, budget);
            budget -= eviction.bytes;
        }
        map_add(evictions, &eviction);
    }
    free(packs);
}

void reuse_choose(struct map *pieces, const struct inventory *previous, enum part_kind part,
                  const json_t *stored)
{
    if (!previous || previous->packs.count == 0)
        return;
    struct map evictions = {sizeof(struct eviction)};
    plan(&evictions, &previous->packs, part, stored);
    for (size_t i = 0; i < previous->pieces.count; i++) {
        const struct piece *piece = map_at(&previous->pieces, i);
        struct eviction *eviction = map_find(&evictions, &piece->pack);
        if (eviction->bytes > 0)
            eviction->bytes -= piece->size;
        else
            map_add(pieces, piece);
    }
    map_free(&evictions);
}
