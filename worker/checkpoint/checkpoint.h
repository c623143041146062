/*
 * Checkpoints: a session's variables, working folder and installed packages, kept in the store.
 *
 * A checkpoint is known by its description, a small JSON object to keep in the session's record:
 *   {id, format, created_at, expires_at, bytes, python?, skipped: [{name, reason}], parts: [...]}
 * It exists only once every part is safely stored, so record it, and only then delete the one before it.
 * Whoever records it may add members of their own.
 * Restoring changes nothing in the store, and so a fork is one save and any number of restores.
 */
#ifndef WORKER_CHECKPOINT_CHECKPOINT_H
#define WORKER_CHECKPOINT_CHECKPOINT_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <uv.h>

#include "kernelgate/failure.h"
#include "kernelgate/settings.h"

struct checkpoints;
struct checkpoint_job;
struct link;

/* NULL if `store.url` makes no sense. Reaches no store yet. From now on it deletes expired checkpoints. */
struct checkpoints *checkpoints_new(uv_loop_t *loop, const struct settings *settings,
                                    struct failure *failure);
/* Cancels what is under way; the loop runs on until that has ended. */
void checkpoints_close(struct checkpoints *checkpoints);

/* Paths on the host. */
struct checkpoint_folders {
    const char *home;
    const char *packages; /* NULL where the session has none. */
};

/* Exactly one of `result` and `failure` is set; both are borrowed. deferred.h has the completion rule. */
typedef void (*checkpoint_done)(void *context, json_t *result, const struct failure *failure);

/* Whether a save would start at once. Only a few run together, and the others wait their turn. */
bool checkpoints_can_save_now(const struct checkpoints *checkpoints);

/*
 * Saves an idle kernel's variables (none if `link` is NULL) and the folders, for `keep_s` seconds. The result
 * is the description. The kernel is left as it was, whatever the outcome; after a failure nothing is stored.
 */
struct checkpoint_job *checkpoint_save(struct checkpoints *checkpoints, struct link *link,
                                       const struct checkpoint_folders *folders, int64_t keep_s,
                                       checkpoint_done done, void *context);
/* A new description of a save that has not ended, with just what checkpoint_delete needs. */
json_t *checkpoint_describe_begun(const struct checkpoint_job *save);

/*
 * Restoring has two steps. As in saving, `unavailable` is the store's or the host's fault, and may pass;
 * `conflict` means that this part is damaged, gone or from another Python, or that the kernel failed at it.
 *
 * The first unpacks into the folders, which exist. After `conflict` they hold what could be read.
 */
struct checkpoint_job *checkpoint_restore_files(struct checkpoints *checkpoints, const json_t *description,
                                                const struct checkpoint_folders *folders,
                                                checkpoint_done done, void *context);
/*
 * The second loads the variables into a fresh kernel. The result is {skipped: [{name, reason}]}: what was not
 * saved, and what would not load. After a failure the kernel may hold some of them.
 */
struct checkpoint_job *checkpoint_restore_variables(struct checkpoints *checkpoints,
                                                    const json_t *description, struct link *link,
                                                    checkpoint_done done, void *context);

/* Cancel a job before closing its link or removing its folders. */
void checkpoint_cancel(struct checkpoint_job *job);

/* Deletes in the background. What cannot be deleted now goes when it expires. */
void checkpoint_delete(struct checkpoints *checkpoints, const json_t *description);

#endif
