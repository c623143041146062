/* `exec`, `jobs` and `kill`: commands whose start, output and end are events in the session's log. */
#ifndef WORKER_COMMANDS_JOBS_H
#define WORKER_COMMANDS_JOBS_H

#include <sys/queue.h>

#include "worker/module.h"

/* A session's. A zeroed one is empty. */
struct jobs {
    LIST_HEAD(, job) running;
    json_t *listed; /* What `jobs` says of each of the latest, by id and oldest first. */
};

/* Once every command has been closed. */
void jobs_free(struct jobs *jobs);

void jobs_handle_exec(struct call *call);
char *jobs_approval_question(const struct call *call);
json_t *jobs_approval_details(const struct call *call);
void jobs_handle_list(struct call *call);
void jobs_handle_kill(struct call *call);

#endif
