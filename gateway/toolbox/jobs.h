/* The tools that run shell commands, and follow, list and kill them. */
#ifndef GATEWAY_TOOLBOX_JOBS_H
#define GATEWAY_TOOLBOX_JOBS_H

#include "gateway/toolbox/tool.h"

/* Starts the id of each job that `exec` makes, so that `wait` can tell it from a cell's. */
#define JOB_ID_PREFIX "job-"

/* Finishes the call once the job has ended, or after `wait_s` (0 for the default). */
void jobs_wait(struct tool_call *call, const char *id, double wait_s);
/* The same for a job that this call has started, and which cancelling it kills. */
void jobs_follow_own(struct tool_call *call, const char *id);

#endif
