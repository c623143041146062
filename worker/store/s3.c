/*
 * A store in an S3 bucket. S3 wants each upload's length first, so an object is kept as numbered segments,
 * GROUP/NAME.0 and so on, of which only the last is short. That bounds memory, and a retry repeats one
 * segment.
 */
#include "worker/store/backend.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/store/s3_client.h"
#include "worker/store/s3_http.h"

enum {
    SEGMENT_BYTES = 8 << 20,
    LISTING_MAX_BYTES = 4 << 20,
    LISTING_MAX_PAGES = 100,
};

/* These need no escaping in a URL, in XML or in a signature. */
#define PLAIN_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-/"

struct s3_store {
    struct store base;
    struct s3_bucket bucket;
    char *prefix; /* "" or ending in a slash. */
};

struct s3_stream {
    struct store_stream base;
    struct s3_client client;
    char *key;
    unsigned segment_count;
    struct buffer segment;
    bool ended;
};

static struct s3_client client_for(const struct s3_store *store, const atomic_bool *stop)
{
    return (struct s3_client){&store->bucket, stop, .tries_once = store->base.checking};
}

static struct store_stream *s3_open(struct store *base, const char *group, const char *name,
                                    const atomic_bool *stop, struct failure *failure)
{
    struct s3_store *store = (struct s3_store *)base;
    struct s3_stream *stream = memory_new(sizeof *stream);
    stream->base.backend = base->backend;
    stream->client = client_for(store, stop);
    stream->key = text_format("%s%s/%s", store->prefix, group, name);
    stream->segment.max_size = SEGMENT_BYTES;
    return &stream->base;
}

static void s3_close(struct store_stream *base)
{
    struct s3_stream *stream = (struct s3_stream *)base;
    s3_client_close(&stream->client);
    buffer_free(&stream->segment);
    free(stream->key);
    free(stream);
}

static int put_segment(struct store_stream *base, struct failure *failure)
{
    struct s3_stream *stream = (struct s3_stream *)base;
    struct buffer reply = {.max_size = LISTING_MAX_BYTES};
    char *target = text_format("/%s.%u", stream->key, stream->segment_count++);
    int rv = s3_request(&stream->client, "PUT", target, &stream->segment, &reply, failure);
    free(target);
    buffer_free(&reply);
    buffer_truncate(&stream->segment, 0);
    return rv;
}

static int s3_write(struct store_stream *base, const void *data, size_t size, struct failure *failure)
{
    struct s3_stream *stream = (struct s3_stream *)base;
    for (size_t done = 0; done < size;) {
        size_t room = SEGMENT_BYTES - stream->segment.size;
        size_t count = size - done < room ? size - done : room;
        buffer_append(&stream->segment, (const char *)data + done, count);
        done += count;
        if (count == room && put_segment(base, failure) != 0)
            return failure->code;
    }
    return 0;
}

static int get_segment(struct s3_stream *stream, struct failure *failure)
{
    char *target = text_format("/%s.%u", stream->key, stream->segment_count++);
    buffer_free(&stream->segment);
    int rv = s3_request(&stream->client, "GET", target, NULL, &stream->segment, failure);
    free(target);
    stream->ended = stream->segment.size < SEGMENT_BYTES;
    return rv;
}

static ssize_t s3_read(struct store_stream *base, void *data, size_t size, struct failure *failure)
{
    struct s3_stream *stream = (struct s3_stream *)base;
    size_t done = 0;
    while (done < size && (stream->segment.size > 0 || !stream->ended)) {
        if (stream->segment.size == 0) {
            if (get_segment(stream, failure) != 0)
                return -1;
            continue;
        }
        size_t count = size - done < stream->segment.size ? size - done : stream->segment.size;
        memcpy((char *)data + done, stream->segment.data, count);
        buffer_consume(&stream->segment, count);
        done += count;
    }
    return (ssize_t)done;
}

static ssize_t s3_read_at(struct store_stream *base, int64_t offset, void *data, size_t size,
                          struct failure *failure)
{
    struct s3_stream *stream = (struct s3_stream *)base;
    size_t done = 0;
    for (bool more = true; more && done < size;) {
        size_t start = ((size_t)offset + done) % SEGMENT_BYTES,
               wanted = MIN(size - done, SEGMENT_BYTES - start);
        snprintf(stream->client.range, sizeof stream->client.range, "%zu-%zu", start, start + wanted - 1);
        stream->segment_count = (unsigned)(((size_t)offset + done) / SEGMENT_BYTES);
        if (get_segment(stream, failure) != 0)
            return -1;
        size_t count = MIN(wanted, stream->segment.size);
        if (count > 0)
            memcpy((char *)data + done, stream->segment.data, count);
        done += count;
        more = count == wanted;
    }
    buffer_free(&stream->segment);
    return (ssize_t)done;
}

static void read_names(const struct s3_store *store, const char *page, const char *prefix, bool keys,
                       json_t *found)
{
    for (char *key; (key = s3_next_element(&page, keys ? "Key" : "Prefix")); free(key)) {
        size_t length = strlen(key), skipped = strlen(store->prefix);
        if (!text_starts_with(key, prefix) || strspn(key, PLAIN_CHARACTERS) != length)
            continue;
        if (keys)
            json_array_append_new(found, json_string(key));
        else if (length > skipped && key[length - 1] == '/')
            json_array_append_new(found, json_stringn(key + skipped, length - skipped - 1));
    }
}

/*
 * Arguments go in alphabetical order, as the signature needs. `marker` is NULL for the first page.
 * This is ListObjects, whose marker is a key: V2's tokens hold plus signs, which libcurl 8.14 signs wrongly.
 * A reply names the next marker only if the request has a delimiter.
 */
static char *listing_target(const char *prefix, const char *marker)
{
    struct buffer target = {0};
    buffer_append_text(&target, "?delimiter=%2F");
    if (marker) {
        buffer_append_text(&target, "&marker=");
        text_append_url_encoded(&target, marker);
    }
    buffer_append_text(&target, "&prefix=");
    text_append_url_encoded(&target, prefix);
    return buffer_take(&target);
}

/*
 * Lists the keys, or else the groups' names, that begin with the store's prefix and then `start`. Any page
 * may be short or empty; the last is the one with no marker for the next.
 */
static int list_names(const struct s3_store *store, struct s3_client *client, const char *start, bool keys,
                      json_t *found, struct failure *failure)
{
    char *prefix = text_format("%s%s", store->prefix, start), *marker = NULL;
    struct buffer reply = {.max_size = LISTING_MAX_BYTES};
    int rv, pages = 0;
    do {
        char *target = listing_target(prefix, marker);
        rv = s3_request(client, "GET", target, NULL, &reply, failure);
        free(target);
        free(marker);
        const char *page = rv == 0 ? reply.data : NULL;
        read_names(store, page, prefix, keys, found);
        marker = s3_next_element(&page, "NextMarker");
    } while (marker && *marker && ++pages < LISTING_MAX_PAGES);
    free(marker);
    buffer_free(&reply);
    free(prefix);
    return rv;
}

static int s3_list(struct store *base, const char *prefix, json_t *groups, const atomic_bool *stop,
                   struct failure *failure)
{
    struct s3_store *store = (struct s3_store *)base;
    struct s3_client client = client_for(store, stop);
    int rv = list_names(store, &client, prefix, false, groups, failure);
    s3_client_close(&client);
    return rv;
}

/* The name of the object that a segment's key belongs to, to free(). */
static char *object_name(const char *key)
{
    const char *name = strrchr(key, '/') + 1;
    return memory_copy(name, strcspn(name, "."));
}

static int s3_list_objects(struct store *base, const char *group, json_t *names, const atomic_bool *stop,
                           struct failure *failure)
{
    struct s3_store *store = (struct s3_store *)base;
    struct s3_client client = client_for(store, stop);
    char *start = text_format("%s/", group);
    json_t *keys = json_array();
    int rv = list_names(store, &client, start, true, keys, failure);
    for (size_t i = 0; i < json_array_size(keys); i++) {
        char *name = object_name(json_string_value(json_array_get(keys, i)));
        json_object_set_new(names, name, json_true());
        free(name);
    }
    json_decref(keys);
    free(start);
    s3_client_close(&client);
    return rv;
}

/* With `names`, only the keys of those objects. */
static int delete_keys(struct s3_client *client, json_t *keys, const json_t *names, struct failure *failure)
{
    struct buffer reply = {.max_size = LISTING_MAX_BYTES};
    struct failure last;
    int rv = 0;
    for (size_t i = 0; i < json_array_size(keys) && (rv == 0 || rv == FAILURE_NOT_FOUND); i++) {
        char *target = text_format("/%s", json_string_value(json_array_get(keys, i))),
             *name = object_name(target);
        if (!names || json_object_get(names, name))
            rv = s3_request(client, "DELETE", target, NULL, &reply, &last);
        free(name);
        free(target);
    }
    buffer_free(&reply);
    if (rv == 0 || rv == FAILURE_NOT_FOUND)
        return 0;
    *failure = last;
    return rv;
}

static int s3_remove(struct store *base, const char *group, json_t *names, const atomic_bool *stop,
                     struct failure *failure)
{
    struct s3_store *store = (struct s3_store *)base;
    struct s3_client client = client_for(store, stop);
    char *start = text_format("%s/", group);
    json_t *keys = json_array();
    int rv = list_names(store, &client, start, true, keys, failure);
    if (rv == 0)
        rv = delete_keys(&client, keys, names, failure);
    if (rv == 0 && base->checking && text_equal(s3_reply_header(&client, "x-amz-delete-marker"), "true"))
        base->weakness = "The bucket keeps old versions, so deleted checkpoints stay in it, with any "
                         "secrets, and are billed. "
                         "Turn versioning off, or add a lifecycle rule that expires noncurrent versions.";
    json_decref(keys);
    free(start);
    s3_client_close(&client);
    return rv;
}

static void s3_free(struct store *base)
{
    struct s3_store *store = (struct s3_store *)base;
    s3_bucket_free(&store->bucket);
    free(store->prefix);
    free(store);
}

struct store *s3_store_new(const char *location, const struct settings *settings, struct failure *failure)
{
    static const struct store_backend backend = {
        s3_free,    s3_open,  s3_write, put_segment,     s3_open,   s3_read,
        s3_read_at, s3_close, s3_list,  s3_list_objects, s3_remove,
    };
    size_t name_length = strcspn(location, "/");
    if (name_length == 0 || location[strspn(location, PLAIN_CHARACTERS)] || strstr(location, "//")) {
        failure_set(
            failure, FAILURE_BAD_REQUEST,
            "store.url must be s3://bucket/prefix, made of letters, digits, dots, dashes and underscores.");
        return NULL;
    }
    struct s3_store *store = memory_new(sizeof *store);
    char *name = memory_copy(location, name_length);
    int rv = s3_bucket_init(&store->bucket, name, settings, failure);
    free(name);
    if (rv != 0) {
        free(store);
        return NULL;
    }
    const char *prefix = location + name_length + (location[name_length] == '/');
    store->prefix = text_format("%s%s", prefix, *prefix && prefix[strlen(prefix) - 1] != '/' ? "/" : "");
    store->base.backend = &backend;
    store->base.token_file = s3_keyring_role(store->bucket.keyring)->token_file;
    return &store->base;
}
