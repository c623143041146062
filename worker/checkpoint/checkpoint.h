/*
 * Checkpoints: a session's variables, working folder and installed packages, kept in the store.
 *
 * A checkpoint is known by its description, a small JSON object to keep in the session's record:
 *   {id, format, created_at, expires_at, bytes, written, python?, skipped: [{name, reason}], parts: [...]}
 * `bytes` is how much it holds, and `written` how much of that its save had to add to the store.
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

enum {
    REDIS_SYNC_MS = 2000 /* Redis confirms a write a second before it is on its disk. */
};

struct checkpoints;
struct checkpoint_base;
struct checkpoint_job;
struct link;

/* NULL if `store.url` makes no sense. Reaches no store yet. From now on it deletes expired checkpoints. */
struct checkpoints *checkpoints_new(uv_loop_t *loop, const struct settings *settings,
                                    struct failure *failure);
/* Cancels what is under way; the loop runs on until that has ended. */
void checkpoints_close(struct checkpoints *checkpoints);

/* The newest format that this version reads. */
int checkpoints_newest_format(void);
/* The newest that every worker in the cluster reads, which saves use from now on. It is 1 to begin with. */
void checkpoints_set_format(struct checkpoints *checkpoints, int format);

/*
 * What one session is known to have in the store already. Restoring and saving fill it in, and a save writes
 * only what it lacks. For as long as it exists, that session's checkpoint does not expire, unless it has
 * format 1. It serves one job at a time; cancel that job before freeing it.
 */
struct checkpoint_base *checkpoint_base_new(struct checkpoints *checkpoints);
void checkpoint_base_free(struct checkpoint_base *base);
/* How long its session is kept once paused, for the saves that follow. It is `bus.paused_ttl_s` until then.
 */
void checkpoint_base_set_ttl(struct checkpoint_base *base, double ttl_s);
/* Makes it keep a checkpoint that it has neither saved nor restored, even one whose time has run out. */
void checkpoint_base_adopt(struct checkpoint_base *base, const json_t *description);
/* No expired checkpoint is deleted while `held`, since some may be about to be adopted. */
void checkpoints_hold_sweeps(struct checkpoints *checkpoints, bool held);

/* Nothing more is deleted from the store while `held`, so that it can be copied. Deletions wait until then.
 */
void checkpoints_hold_deletions(struct checkpoints *checkpoints, bool held);

/* Paths on the host. */
struct checkpoint_folders {
    const char *home;     /* NULL where it is not to be saved or restored. */
    const char *packages; /* NULL where the session has none. */
};

/* Exactly one of `result` and `failure` is set; both are borrowed. deferred.h has the completion rule. */
typedef void (*checkpoint_done)(void *context, json_t *result, const struct failure *failure);

/* Whether a save would start at once. Only a few run together, and the others wait their turn. */
bool checkpoints_can_save_now(const struct checkpoints *checkpoints);

/*
 * Saves an idle kernel's variables and the folders, for somewhat longer than `bus.paused_ttl_s`. With no
 * `link`, the variables are those of the session's checkpoint `kept`, or none if that is NULL too. `base` is
 * NULL for a checkpoint that another session is to have. The result is the description. The kernel is left as
 * it was, whatever the outcome; after a failure nothing is stored.
 */
struct checkpoint_job *checkpoint_save(struct checkpoints *checkpoints, struct checkpoint_base *base,
                                       struct link *link, const json_t *kept,
                                       const struct checkpoint_folders *folders, checkpoint_done done,
                                       void *context);
/* A new description of a save that has not ended, with just what checkpoint_delete needs. */
json_t *checkpoint_describe_begun(const struct checkpoint_job *save);

/*
 * Restoring has two steps. As in saving, `unavailable` is the store's or the host's fault, and may pass;
 * `conflict` means that this part is damaged, gone or from another Python, or that the kernel failed at it.
 *
 * The first unpacks into the folders, which exist. After `conflict` they hold what could be read.
 */
struct checkpoint_job *checkpoint_restore_files(struct checkpoint_base *base, const json_t *description,
                                                const struct checkpoint_folders *folders,
                                                checkpoint_done done, void *context);
/*
 * The second loads the variables into a fresh kernel. The result is {skipped: [{name, reason}]}: what was not
 * saved, and what would not load. After a failure the kernel may hold some of them.
 */
struct checkpoint_job *checkpoint_restore_variables(struct checkpoint_base *base, const json_t *description,
                                                    struct link *link, checkpoint_done done, void *context);

/* Cancel a job before closing its link or removing its folders. */
void checkpoint_cancel(struct checkpoint_job *job);

/*
 * Deletes in the background. What cannot be deleted now goes later. A session's checkpoints share pieces, so
 * the description must be one of these:
 * - its last, when the session is gone;
 * - one with the member `replaced_by`, the description that has been recorded in its place. It stays for
 *   REDIS_SYNC_MS, since after a power cut the record may name it again;
 * - one from checkpoint_describe_begun, which will never be recorded.
 * A finished checkpoint that is not to be recorded can just be dropped: the next one deletes it.
 */
void checkpoint_delete(struct checkpoints *checkpoints, const json_t *description);

#endif
