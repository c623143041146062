/* A hash table from strings to pointers. It copies keys and borrows values. A zeroed table is empty. */
#ifndef KERNELGATE_TABLE_H
#define KERNELGATE_TABLE_H

#include <jansson.h>
#include <stddef.h>

struct table {
    json_t *entries;
};

void *table_get(const struct table *table, const char *key);
void table_put(struct table *table, const char *key, void *value);
/* Returns the value that was there, or NULL. */
void *table_remove(struct table *table, const char *key);
size_t table_size(const struct table *table);
/* The oldest value, or NULL. */
void *table_first(const struct table *table);
/* Visits the values, oldest first. `visit` may add or remove any entry; removed ones are not visited. */
void table_each(struct table *table, void (*visit)(void *value, void *context), void *context);
void table_free(struct table *table);

#endif
