/* A set of items of one size, each of which begins with a key of 16 bytes. They stay in the order added. */
#ifndef WORKER_CHECKPOINT_MAP_H
#define WORKER_CHECKPOINT_MAP_H

#include <stdint.h>

#include "kernelgate/buffer.h"

/* Zero it, and set `item_size`. A pointer to an item is valid until the next map_add. */
struct map {
    size_t item_size, count;
    struct buffer items;
    uint32_t *slots;   /* Each holds an item's position plus one, or 0. */
    size_t slot_count; /* A power of two. */
};

void *map_find(const struct map *map, const void *key);
/* The item with that key. If there was none, it is a copy of `item`. */
void *map_add(struct map *map, const void *item);
/* The same, but a map that has a million items takes no more. For what only saves work. */
void map_offer(struct map *map, const void *item);
/* Makes room to find that many items, which is faster than growing bit by bit. */
void map_expect(struct map *map, size_t count);
void *map_at(const struct map *map, size_t position);
void map_free(struct map *map);

#endif
