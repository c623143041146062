/*
 * Saves a session with the variables of its standby, while its kernel runs on. A sealed copy of the standby
 * does the pickling. If a variable hangs or crashes that copy, another is made, which leaves the variable
 * out.
 */
#ifndef KERNELGATE_SESSION_SAVER_H
#define KERNELGATE_SESSION_SAVER_H

#include "worker/checkpoint/checkpoint.h"

struct link_point;
struct saver;
struct session;

struct saver_events {
    /* Optional. The standby has just been copied, so unless this comes again, its variables are those saved.
     */
    void (*copied)(void *context);
    /* Begins the checkpoint, with the variables of `copy`. Without this, it is the session's own. */
    struct checkpoint_job *(*save)(void *context, struct link *copy, checkpoint_done done,
                                   void *done_context);
    /* The saver has been freed by now. */
    checkpoint_done done;
};

/*
 * `point` is held by the caller, or NULL for the standby. NULL if that is gone. `copied` may be called before
 * it returns, but not `done`.
 */
struct saver *saver_start(struct session *session, const struct link_point *point,
                          const struct saver_events *events, void *context, struct failure *failure);
/* Nothing calls back afterwards. Cancel it before the session's kernel is stopped. */
void saver_cancel(struct saver *saver);

#endif
