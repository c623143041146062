/*
 * Where checkpoints are kept: a folder, or an S3 bucket. It holds groups of named objects, each written
 * from start to end. Every call blocks, and any thread may make one.
 *
 * A store that does not answer, or is full, is `unavailable`; a missing object is `not_found`. One that will
 * refuse until its settings or permissions are mended is `unauthorized`.
 */
#ifndef WORKER_STORE_STORE_H
#define WORKER_STORE_STORE_H

#include <jansson.h>
#include <stdatomic.h>
#include <sys/types.h>

#include "kernelgate/failure.h"
#include "kernelgate/settings.h"

struct store;
struct store_stream;

/* Reads `store.*` and reaches nothing. NULL with `bad_request` if the settings make no sense. */
struct store *store_new(const struct settings *settings, struct failure *failure);
void store_free(struct store *store);

/* The file whose token the store exchanges for its keys, to free(); or NULL. It reaches nothing. */
char *store_token_file(const struct settings *settings);

/* Writes, reads back, lists and deletes a small object: all that a worker needs of `store.url`. It tries
 * only once. If the store works, `*weakness` is what the operator should still know of it, or NULL. */
int store_check(const struct settings *settings, const char **weakness, struct failure *failure);

/* Groups and names are made of [a-z0-9-]. Setting `*stop` from another thread cuts a slow call short. */
struct store_stream *store_create(struct store *store, const char *group, const char *name,
                                  const atomic_bool *stop, struct failure *failure);
int store_write(struct store_stream *stream, const void *data, size_t size, struct failure *failure);
/* Returns once the object would survive a power cut. */
int store_commit(struct store_stream *stream, struct failure *failure);

struct store_stream *store_open(struct store *store, const char *group, const char *name,
                                const atomic_bool *stop, struct failure *failure);
/* Fewer than `size` bytes only at the end; -1 on failure. */
ssize_t store_read(struct store_stream *stream, void *data, size_t size, struct failure *failure);
/* The same, from `offset`. A stream is read in one of the two ways only. */
ssize_t store_read_at(struct store_stream *stream, int64_t offset, void *data, size_t size,
                      struct failure *failure);

/* Accepts NULL. */
void store_close(struct store_stream *stream);

/* Appends the names of the groups that start with `prefix`: all, or else the first thousands by name. */
int store_list(struct store *store, const char *prefix, json_t *groups, const atomic_bool *stop,
               struct failure *failure);
/* Deletes a whole group. A missing one is no failure. */
int store_delete(struct store *store, const char *group, const atomic_bool *stop, struct failure *failure);

/* In these two, `names` is an object whose keys are the names of objects. A missing group has none. */
int store_list_objects(struct store *store, const char *group, json_t *names, const atomic_bool *stop,
                       struct failure *failure);
int store_delete_objects(struct store *store, const char *group, json_t *names, const atomic_bool *stop,
                         struct failure *failure);

#endif
