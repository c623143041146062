#include "worker/checkpoint/map.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "kernelgate/memory.h"

enum {
    KEY_BYTES = 16,
    FIRST_SLOTS = 16,
    OFFERED_MAX = 1000000,
};

void *map_at(const struct map *map, size_t position)
{
    assert(position < map->count);
    return map->items.data + position * map->item_size;
}

/* The slot that has the key, or else the free one where it belongs. */
static uint32_t *slot_for(const struct map *map, const void *key)
{
    /* The seed is an address, so that a session cannot choose keys that all want one slot. */
    for (size_t at = XXH3_64bits_withSeed(key, KEY_BYTES, (uintptr_t)map->slots);; at++) {
        uint32_t *slot = &map->slots[at & (map->slot_count - 1)];
        if (*slot == 0 || memcmp(map_at(map, *slot - 1), key, KEY_BYTES) == 0)
            return slot;
    }
}

void *map_find(const struct map *map, const void *key)
{
    uint32_t found = map->count > 0 ? *slot_for(map, key) : 0;
    return found ? map_at(map, found - 1) : NULL;
}

void map_expect(struct map *map, size_t count)
{
    if (2 * count <= map->slot_count)
        return;
    free(map->slots);
    while (map->slot_count < 2 * count)
        map->slot_count = map->slot_count ? 2 * map->slot_count : FIRST_SLOTS;
    map->slots = memory_new(map->slot_count * sizeof *map->slots);
    for (size_t i = 0; i < map->count; i++)
        *slot_for(map, map_at(map, i)) = (uint32_t)i + 1;
}

void *map_add(struct map *map, const void *item)
{
    assert(map->item_size >= KEY_BYTES);
    map_expect(map, map->count + 1);
    uint32_t *slot = slot_for(map, item);
    if (*slot == 0) {
        buffer_append(&map->items, item, map->item_size);
        *slot = (uint32_t)++map->count;
    }
    return map_at(map, *slot - 1);
}

void map_offer(struct map *map, const void *item)
{
    if (map->count < OFFERED_MAX)
        map_add(map, item);
}

void map_free(struct map *map)
{
    buffer_free(&map->items);
    free(map->slots);
    *map = (struct map){map->item_size};
}
