/* A process that `up` keeps running. It has a session of its own, so that Ctrl-C reaches only `up`, and dies
 * with us. */
#ifndef CLI_UP_CHILD_H
#define CLI_UP_CHILD_H

#include <stdint.h>

#include "cli/host/child_environment.h"
#include "cli/host/identity.h"

struct child {
    const char *name;
    const char *program;
    const char *const *argv;
    char **environment;
    int inherited_fd;                /* Or -1. */
    const struct identity *identity; /* Who to become first, or NULL. */
    int death_signal;

    pid_t pid; /* 0 while it is not running. */
    int64_t started_ms;
    int64_t restart_delay_ms;
    int64_t restart_at_ms;
};

void child_start(struct child *child, int64_t now_ms);

/* If it has ended, gives its wait status and plans the next start, later for one that keeps failing. */
bool child_reap(struct child *child, int64_t now_ms, int *status);

#endif
