/* Joins a page of bindings and a page of the notebooks in Redis into one. */
#include <stdlib.h>
#include <string.h>

#include "gateway/doors/notebooks/job.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

struct listing {
    struct gateway *gateway;
    char *user, *after;
    int limit;
    json_t *bindings;
    bus_callback *callback;
    void *context;
};

static void listing_end(struct listing *listing, json_t *page, const struct failure *failure)
{
    listing->callback(listing->context, page, failure);
    json_decref(page);
    json_decref(listing->bindings);
    free(listing->user);
    free(listing->after);
    free(listing);
}

/* NULL stands for the end, which comes after every key. */
static const char *earlier(const char *left, const char *right)
{
    return !right || (left && strcmp(left, right) < 0) ? left : right;
}

static const char *key_at(const json_t *page, size_t index)
{
    return json_get_text(json_array_get(json_object_get(page, "records"), index), "key");
}

/* Passes the record at `*index`, and gives its value, if it has that key. */
static json_t *take(const json_t *page, size_t *index, const char *key)
{
    if (!text_equal(key_at(page, *index), key))
        return NULL;
    return json_object_get(json_array_get(json_object_get(page, "records"), (*index)++), "value");
}

static json_t *join(const json_t *bindings, const json_t *copies, size_t limit)
{
    /* Past the end of either page, what the other holds may be out of date. */
    const char *next = earlier(json_get_text(bindings, "next"), json_get_text(copies, "next")), *last = NULL;
    json_t *notebooks = json_array();
    size_t in_bindings = 0, in_copies = 0;
    for (const char *key; (key = earlier(key_at(bindings, in_bindings), key_at(copies, in_copies)));
         last = key) {
        if (next && strcmp(key, next) > 0)
            break;
        if (json_array_size(notebooks) == limit) {
            next = last;
            break;
        }
        json_t *binding = take(bindings, &in_bindings, key), *copy = take(copies, &in_copies, key);
        if (!binding_is_current(binding, copy))
            json_array_append(notebooks, copy);
        else if (!json_object_get(binding, "missing"))
            json_array_append(notebooks, binding);
        json_object_del(binding, "moved_version");
    }
    return json_pack("{so ss*}", "notebooks", notebooks, "next", next);
}

static void on_copies_listed(void *context, json_t *copies, const struct failure *failure)
{
    struct listing *listing = context;
    listing_end(listing, failure ? NULL : join(listing->bindings, copies, listing->limit), failure);
}

static void on_bindings_listed(void *context, json_t *bindings, const struct failure *failure)
{
    struct listing *listing = context;
    listing->bindings = json_incref(bindings);
    if (failure)
        listing_end(listing, NULL, failure);
    else
        records_list(listing->gateway->bus, COPY_KIND, listing->user, listing->after, listing->limit,
                     on_copies_listed, listing);
}

void notebook_list(struct gateway *gateway, const char *user, const char *after, int limit,
                   bus_callback *callback, void *context)
{
    struct listing *listing = memory_new(sizeof *listing);
    *listing = (struct listing){gateway, text_copy(user), text_copy(after), limit, NULL, callback, context};
    records_list(gateway->bus, BINDING_KIND, user, after, limit, on_bindings_listed, listing);
}
