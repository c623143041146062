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

/* It must lead to jobs_end, with that status. */
typedef void job_stop(void *context, const char *status, const struct failure *reason);

/* For a job that is no command: has it listed, timed and open to `kill`. Call it before call_begin_job. */
struct job *jobs_add(const struct call *call, double timeout_s, job_stop *stop, void *context);
/* Takes `done`, the fields of `job_done` besides `job` and `wall_ms`. */
void jobs_end(struct job *job, json_t *done);
/* Kills the commands that this token started. */
void jobs_kill_of_token(struct session *session, const char *token_id);

void jobs_handle_exec(struct call *call);
char *jobs_approval_question(const struct call *call);
json_t *jobs_approval_details(const struct call *call);
void jobs_handle_list(struct call *call);
void jobs_handle_kill(struct call *call);

#endif
