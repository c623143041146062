/*
 * A session's working folder, as requests see it: the `file_*` rows of the request table, and the scan behind
 * `done.files`. Every path is opened beneath the folder, so no link leads out of it, and the disk work runs
 * in libuv's pool.
 */
#ifndef WORKER_FILES_FILES_H
#define WORKER_FILES_FILES_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <uv.h>

#include "kernelgate/failure.h"
#include "kernelgate/settings.h"

struct files;

struct files_options {
    const char *home;   /* The working folder's path on the host. */
    const char *tmp;    /* The host's way to the sandbox's private /tmp, or NULL. */
    int64_t disk_bytes; /* The session's disk limit. */
};

/* Copies the options and touches no disk, so it cannot fail. */
struct files *files_new(uv_loop_t *loop, const struct settings *settings,
                        const struct files_options *options);
/* Drops open transfers. Requests in progress are still answered, perhaps after this returns. */
void files_close(struct files *files);

/* Exactly one of `ok` and `failure` is set. All is borrowed; `payload` is NULL but for `file_read`. */
typedef void (*files_reply)(void *context, json_t *ok, const char *payload, size_t payload_size,
                            const struct failure *failure);

/* Whether `type` is one of the `file_*` requests. */
bool files_handles(const char *type);
/* What a person would be asked to approve, to free(); NULL if the request starts no change. */
char *files_describe_change(const json_t *request);
/* Carries out a checked request and calls `reply` exactly once, never from within. Copies the payload. */
void files_handle(struct files *files, json_t *request, const char *payload, size_t payload_size,
                  files_reply reply, void *context);
/* Whether a request or a transfer is under way, so that the session is not idle. */
bool files_busy(const struct files *files);

/* `paths` is a borrowed array of paths relative to the working folder. */
typedef void (*files_changed)(void *context, json_t *paths);

/* Call as a cell starts. */
void files_mark(struct files *files);
/*
 * Finds the files made or changed since the mark. A small folder is read on the spot: the paths are returned,
 * owned by the caller, and `changed` is not called. Otherwise it returns NULL and calls `changed` later,
 * unless files_close comes first.
 */
json_t *files_scan(struct files *files, files_changed changed, void *context);

#endif
