/* What all of a worker's sessions share. */
#ifndef KERNELGATE_WORKER_H
#define KERNELGATE_WORKER_H

#include <sys/queue.h>

#include "kernelgate/table.h"
#include "worker/module.h"

enum {
    MAX_MODULES = 12
};

struct worker {
    uv_loop_t *loop;
    const struct settings *settings;
    struct bus_worker *bus;
    struct launcher *launcher;
    struct policy *policy;
    struct checkpoints *checkpoints;
    struct workspaces *workspaces;
    struct folders *folders;
    struct notifier *notifier; /* NULL without notify.url. */

    struct table sessions;        /* By "user/name"; one that is gone is not in it. */
    TAILQ_HEAD(, session) frozen; /* Not in that either. The one that froze first comes first. */
    size_t frozen_count, allocated_sessions;
    size_t backups;        /* Saves in the background that are under way. */
    uv_timer_t room_check; /* Runs while any is frozen. */
    bool draining, stopping;
    int64_t drain_ends_ms;
    size_t unsaved_sessions; /* That it has had to give up since it began to stop. */
};

/* Ends with NULL. */
extern const struct worker_module *const worker_modules[MAX_MODULES + 1];

/* Fails if a handler has no row in the request table, or would not get the approval that its row demands. */
int handlers_check(const struct request_handler *handlers, struct failure *failure);
/* The same for every handler that a worker has. It does not start otherwise. */
int handlers_check_all(struct failure *failure);

void worker_session_freed(struct worker *worker);

#endif
