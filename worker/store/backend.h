/* What each kind of store provides. A backend's own store and stream structs embed these as their first
 * member. */
#ifndef WORKER_STORE_BACKEND_H
#define WORKER_STORE_BACKEND_H

#include "worker/store/store.h"

struct store {
    const struct store_backend *backend;
    bool checking;          /* Set by store_check. A person is waiting, so nothing is tried again. */
    const char *weakness;   /* For store_check's caller: static text, or NULL. */
    const char *token_file; /* For store_token_file. Borrowed, or NULL. */
};

enum store_stream_state {
    STORE_READING,
    STORE_WRITING,
    STORE_COMMITTED, /* Or its commit failed. It can only be closed. */
};

struct store_stream {
    const struct store_backend *backend;
    enum store_stream_state state; /* Kept by store.c. */
};

struct store_backend {
    void (*free)(struct store *store);
    struct store_stream *(*create)(struct store *store, const char *group, const char *name,
                                   const atomic_bool *stop, struct failure *failure);
    int (*write)(struct store_stream *stream, const void *data, size_t size, struct failure *failure);
    int (*commit)(struct store_stream *stream, struct failure *failure);
    struct store_stream *(*open)(struct store *store, const char *group, const char *name,
                                 const atomic_bool *stop, struct failure *failure);
    ssize_t (*read)(struct store_stream *stream, void *data, size_t size, struct failure *failure);
    ssize_t (*read_at)(struct store_stream *stream, int64_t offset, void *data, size_t size,
                       struct failure *failure);
    void (*close)(struct store_stream *stream);
    int (*list)(struct store *store, const char *prefix, json_t *groups, const atomic_bool *stop,
                struct failure *failure);
    int (*list_objects)(struct store *store, const char *group, json_t *names, const atomic_bool *stop,
                        struct failure *failure);
    /* With no `names`, the whole group. */
    int (*remove)(struct store *store, const char *group, json_t *names, const atomic_bool *stop,
                  struct failure *failure);
};

struct store *folder_store_new(const char *path);
/* `location` is what follows s3://. */
struct store *s3_store_new(const char *location, const struct settings *settings, struct failure *failure);

#endif
