/* jansson's objects are a seeded hash table that keeps insertion order; it stores the pointers as integers.
 */
#include "kernelgate/table.h"

#include <stdint.h>

static void *as_pointer(const json_t *entry)
{
    return (void *)(intptr_t)json_integer_value(entry);
}

void *table_get(const struct table *table, const char *key)
{
    return as_pointer(json_object_get(table->entries, key));
}

void table_put(struct table *table, const char *key, void *value)
{
    if (!table->entries)
        table->entries = json_object();
    json_object_set_new_nocheck(table->entries, key, json_integer((intptr_t)value));
}

void *table_remove(struct table *table, const char *key)
{
    void *value = table_get(table, key);
    json_object_del(table->entries, key);
    return value;
}

size_t table_size(const struct table *table)
{
    return json_object_size(table->entries);
}

void *table_first(const struct table *table)
{
    return as_pointer(json_object_iter_value(json_object_iter(table->entries)));
}

void table_each(struct table *table, void (*visit)(void *value, void *context), void *context)
{
    json_t *snapshot = json_copy(table->entries);
    const char *key;
    json_t *entry;
    json_object_foreach(snapshot, key, entry)
    {
        if (json_object_get(table->entries, key) == entry)
            visit(as_pointer(entry), context);
    }
    json_decref(snapshot);
}

void table_free(struct table *table)
{
    json_decref(table->entries);
    table->entries = NULL;
}
