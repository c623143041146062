/* spawn_subagent: a delegated session, with a job in which the operator's model works (worker/model). */
#ifndef GATEWAY_TOOLBOX_SUBAGENT_H
#define GATEWAY_TOOLBOX_SUBAGENT_H

#include "gateway/toolbox/tool.h"

/* Starts the id of a sub-agent's job. It begins with JOB_ID_PREFIX, so `wait` takes it for a job. */
#define SUBAGENT_ID_PREFIX JOB_ID_PREFIX "agent-"

/* Ends the call with the job's result (run.h, with `collect`), which is borrowed. */
void subagent_report(struct tool_call *call, json_t *result);

#endif
