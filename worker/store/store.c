#include "worker/store/backend.h"

#include <assert.h>
#include <string.h>

#include "kernelgate/crypto.h"
#include "kernelgate/json.h"
#include "kernelgate/text.h"

struct store *store_new(const struct settings *settings, struct failure *failure)
{
    const char *url = settings_text(settings, "store.url");
    if (text_starts_with(url, "file:///"))
        return folder_store_new(url + strlen("file://"));
    if (text_starts_with(url, "s3://"))
        return s3_store_new(url + strlen("s3://"), settings, failure);
    failure_set(failure, FAILURE_BAD_REQUEST, "store.url must be file:///path or s3://bucket/prefix.");
    failure_hint(failure, "A folder's path is absolute, so three slashes follow file:.");
    return NULL;
}

void store_free(struct store *store)
{
    if (store)
        store->backend->free(store);
}

char *store_token_file(const struct settings *settings)
{
    struct store *store = store_new(settings, &(struct failure){0});
    char *path = store ? text_copy(store->token_file) : NULL;
    store_free(store);
    return path;
}

struct store_stream *store_create(struct store *store, const char *group, const char *name,
                                  const atomic_bool *stop, struct failure *failure)
{
    struct store_stream *stream = store->backend->create(store, group, name, stop, failure);
    if (stream)
        stream->state = STORE_WRITING;
    return stream;
}

int store_write(struct store_stream *stream, const void *data, size_t size, struct failure *failure)
{
    assert(stream->state == STORE_WRITING);
    return stream->backend->write(stream, data, size, failure);
}

int store_commit(struct store_stream *stream, struct failure *failure)
{
    assert(stream->state == STORE_WRITING);
    stream->state = STORE_COMMITTED;
    return stream->backend->commit(stream, failure);
}

struct store_stream *store_open(struct store *store, const char *group, const char *name,
                                const atomic_bool *stop, struct failure *failure)
{
    return store->backend->open(store, group, name, stop, failure);
}

ssize_t store_read(struct store_stream *stream, void *data, size_t size, struct failure *failure)
{
    assert(stream->state == STORE_READING);
    return stream->backend->read(stream, data, size, failure);
}

ssize_t store_read_at(struct store_stream *stream, int64_t offset, void *data, size_t size,
                      struct failure *failure)
{
    assert(stream->state == STORE_READING);
    return stream->backend->read_at(stream, offset, data, size, failure);
}

void store_close(struct store_stream *stream)
{
    if (stream)
        stream->backend->close(stream);
}

int store_list(struct store *store, const char *prefix, json_t *groups, const atomic_bool *stop,
               struct failure *failure)
{
    return store->backend->list(store, prefix, groups, stop, failure);
}

int store_delete(struct store *store, const char *group, const atomic_bool *stop, struct failure *failure)
{
    return store->backend->remove(store, group, NULL, stop, failure);
}

int store_list_objects(struct store *store, const char *group, json_t *names, const atomic_bool *stop,
                       struct failure *failure)
{
    return store->backend->list_objects(store, group, names, stop, failure);
}

int store_delete_objects(struct store *store, const char *group, json_t *names, const atomic_bool *stop,
                         struct failure *failure)
{
    assert(names);
    return store->backend->remove(store, group, names, stop, failure);
}

static bool probe(struct store *store, const char *group, struct failure *failure)
{
    size_t size = strlen(group);
    struct store_stream *stream = store_create(store, group, "probe", NULL, failure);
    bool written =
        stream && store_write(stream, group, size, failure) == 0 && store_commit(stream, failure) == 0;
    store_close(stream);
    if (!written)
        return false;

    char copy[64] = "";
    stream = store_open(store, group, "probe", NULL, failure);
    bool read = stream && store_read(stream, copy, sizeof copy - 1, failure) >= 0;
    store_close(stream);
    json_t *groups = json_array();
    bool listed = read && store_list(store, group, groups, NULL, failure) == 0;
    bool same = text_equal(copy, group) && json_array_has_text(groups, group);
    json_decref(groups);
    if (listed && !same)
        failure_set(failure, FAILURE_UNAVAILABLE, "The store took an object, but did not give it back.");
    return listed && same;
}

int store_check(const struct settings *settings, const char **weakness, struct failure *failure)
{
    *weakness = NULL;
    struct store *store = store_new(settings, failure);
    if (!store)
        return failure->code;
    store->checking = true;
    char group[32] = "probe-";
    crypto_random_hex(group + strlen(group), 17);
    int rv = probe(store, group, failure) ? store_delete(store, group, NULL, failure) : (int)failure->code;
    *weakness = store->weakness;
    store_free(store);
    return rv;
}
