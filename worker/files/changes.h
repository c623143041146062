/* Finds the files that a cell made or changed, for `done.files`. */
#ifndef WORKER_FILES_CHANGES_H
#define WORKER_FILES_CHANGES_H

#include <jansson.h>
#include <stdbool.h>
#include <uv.h>

struct changes;

/* `home` is the working folder's path on the host. Touches no disk. A workspace may be remote and of any
 * size, so only the `workspace_entries` likeliest are looked at. It is 0 for any other folder. */
struct changes *changes_new(uv_loop_t *loop, const char *home, int workspace_entries);
/* No callback follows. Accepts NULL. */
void changes_free(struct changes *changes);

/* Call as a cell starts. */
void changes_begin(struct changes *changes);

/* `paths` is a borrowed, sorted array of paths relative to the working folder. */
typedef void (*changes_found)(void *context, json_t *paths);
/*
 * For a small or an untouched folder the paths are returned, owned by the caller, and `found` is not called.
 * Otherwise it returns NULL and calls `found` later; do not begin or collect again before that.
 */
json_t *changes_collect(struct changes *changes, changes_found found, void *context);
/* Whether the last paths may be only some of those that changed in a workspace. */
bool changes_were_cut(const struct changes *changes);

#endif
