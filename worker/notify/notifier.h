/*
 * Tells notify.url of prompts that wait for a person. Every prompt, from whichever door, is opened by the one
 * worker that owns its session, so that worker posts it, and no other process needs to agree.
 */
#ifndef WORKER_NOTIFY_NOTIFIER_H
#define WORKER_NOTIFY_NOTIFIER_H

#include <uv.h>

#include "worker/notify/message.h"
#include "worker/notify/outbox.h"

struct notifier;

/* Without notify.url it leaves `*out` NULL, which the others accept. Close `*out` even after a failure. */
int notifier_open(struct notifier **out, uv_loop_t *loop, const struct settings *settings,
                  struct failure *failure);
/* Once every list has been withdrawn. */
void notifier_close(struct notifier *notifier);

/* `event` is the prompt's `ask_user`. */
void notifier_add(struct notifier *notifier, struct notifications *list, const struct prompt_origin *origin,
                  const json_t *event);
/* The prompt has ended, or with NULL all of the list's have left this worker. */
void notifier_withdraw(struct notifier *notifier, struct notifications *list, const char *prompt);

#endif
