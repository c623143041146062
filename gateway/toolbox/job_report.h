/* Words a job's result (run.h, with `job` and `collect_outputs`) for a model. */
#ifndef GATEWAY_TOOLBOX_JOB_REPORT_H
#define GATEWAY_TOOLBOX_JOB_REPORT_H

#include "gateway/toolbox/tool.h"

/*
 * Finishes the call, at once or soon: with a page of the output if the call has an `offset`, and otherwise
 * with its start and end. `result` is borrowed, and must not be changed afterwards.
 */
void job_report(struct tool_call *call, json_t *result);

#endif
