/*
 * Notes that a client attaches to a file. They are its extended attributes under `user.e2b.`, which is where
 * E2B keeps them, so they move with the file and code can read them. These calls block.
 */
#ifndef WORKER_VOLUME_METADATA_H
#define WORKER_VOLUME_METADATA_H

#include <jansson.h>

#define METADATA_PREFIX "user.e2b."

enum {
    METADATA_MAX_BYTES = 4096 /* Of names and values together. Any more are not read. */
};

/* Each gives a new object of texts, or NULL if there is none. `fd` may have O_PATH; no link is followed. */
json_t *metadata_read(int fd);
json_t *metadata_read_member(int folder, const char *name);
/* Makes `metadata`, which may be NULL, all that the writable file has. 0, or a negated errno. */
int metadata_replace(int fd, json_t *metadata);

#endif
