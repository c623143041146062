#include "worker/checkpoint/pool.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "kernelgate/clock.h"
#include "kernelgate/text.h"
#include "worker/checkpoint/index.h"

#define LEASE_PREFIX "until-"

uint64_t pool_seed(const struct pool *pool)
{
    return XXH3_64bits(pool->id.group, strlen(pool->id.group));
}

int pool_check_stop(const struct pool *pool)
{
    return *pool->stop ? failure_set(pool->failure, FAILURE_UNAVAILABLE, "The checkpoint was cancelled.") : 0;
}

json_t *pool_list(const struct pool *pool)
{
    json_t *names = json_object();
    if (store_list_objects(pool->store, pool->id.group, names, pool->stop, pool->failure) == 0)
        return names;
    json_decref(names);
    return NULL;
}

/* Whether the pool's object `name` is one of those sought. */
typedef bool object_test(const char *name, const void *context);

static bool has_any(json_t *names, object_test *test, const void *context)
{
    for (void *at = json_object_iter(names); at; at = json_object_iter_next(names, at)) {
        if (test(json_object_iter_key(at), context))
            return true;
    }
    return false;
}

static int delete_each(const struct pool *pool, json_t *names, object_test *test, const void *context)
{
    json_t *doomed = json_object();
    for (void *at = json_object_iter(names); at; at = json_object_iter_next(names, at)) {
        if (test(json_object_iter_key(at), context))
            json_object_set_new(doomed, json_object_iter_key(at), json_true());
    }
    if (json_object_size(doomed) > 0)
        store_delete_objects(pool->store, pool->id.group, doomed, pool->stop, pool->failure);
    json_decref(doomed);
    return pool->failure->code;
}

static int64_t lease_end_ms(const char *name)
{
    const char *time = text_starts_with(name, LEASE_PREFIX) ? name + strlen(LEASE_PREFIX) : "";
    return strlen(time) == 11 ? strtoll(time, NULL, 10) * 1000 : 0;
}

static bool ends_before(const char *name, const void *time_ms)
{
    return lease_end_ms(name) > 0 && lease_end_ms(name) < *(const int64_t *)time_ms;
}

static bool ends_after(const char *name, const void *time_ms)
{
    return lease_end_ms(name) > *(const int64_t *)time_ms;
}

int pool_renew(const struct pool *pool, int64_t until_ms)
{
    char name[NAME_SIZE];
    snprintf(name, sizeof name, LEASE_PREFIX "%011lld", (long long)(until_ms + 999) / 1000);
    struct store_stream *lease = store_create(pool->store, pool->id.group, name, pool->stop, pool->failure);
    json_t *names = lease && store_commit(lease, pool->failure) == 0 ? pool_list(pool) : NULL;
    store_close(lease);
    /* Leases that still run are left, or a sweeper whose listing spans this change might see none. */
    delete_each(pool, names, ends_before, &(int64_t){clock_unix_ms()});
    json_decref(names);
    return pool->failure->code;
}

int pool_sweep(const struct pool *pool)
{
    json_t *names = pool_list(pool);
    if (names && !has_any(names, ends_after, &(int64_t){clock_unix_ms()}))
        store_delete(pool->store, pool->id.group, pool->stop, pool->failure);
    json_decref(names);
    return pool->failure->code;
}

static bool is_no_newer(const char *name, const void *save)
{
    return object_save(name) &&
           save_generation(object_save(name)) <= save_generation(*(const uint64_t *)save);
}

int pool_prune(const struct pool *pool)
{
    json_t *names = pool_list(pool);
    struct index index = {0};
    /* With no index, a later checkpoint has been recorded or the session closed, and that does the work. */
    if (json_object_del(names, index_name(pool->id.save).text) == 0 && index_read(&index, pool) == 0) {
        for (enum part_kind part = 0; part < PART_KINDS; part++) {
            for (size_t i = 0; i < index.parts[part].packs.count; i++) {
                const struct pack *pack = map_at(&index.parts[part].packs, i);
                json_object_del(names, pack_name(part, pack->id).text);
            }
        }
        delete_each(pool, names, is_no_newer, &pool->id.save);
    }
    index_free(&index);
    json_decref(names);
    return pool->failure->code;
}

/*
 * A later checkpoint shows that whoever wants to delete is out of date, as a worker that was declared dead
 * is, or a Redis that lost its latest changes. That checkpoint may name anything, so nothing is deleted.
 */
static bool is_later_index(const char *name, const void *save)
{
    return !is_no_newer(name, save) && text_equal(name, index_name(object_save(name)).text);
}

static bool is_written_by(const char *name, const void *save)
{
    return object_save(name) == *(const uint64_t *)save;
}

int pool_abandon(const struct pool *pool)
{
    if (save_generation(pool->id.save) == 1)
        return pool_delete(pool);
    json_t *names = pool_list(pool);
    if (!has_any(names, is_later_index, &pool->id.save))
        delete_each(pool, names, is_written_by, &pool->id.save);
    json_decref(names);
    return pool->failure->code;
}

int pool_delete(const struct pool *pool)
{
    json_t *names = pool_list(pool);
    if (names && !has_any(names, is_later_index, &pool->id.save))
        store_delete(pool->store, pool->id.group, pool->stop, pool->failure);
    json_decref(names);
    return pool->failure->code;
}
