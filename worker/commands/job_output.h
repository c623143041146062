/* Turns a job's bytes into events: whole characters, few events for many writes, and the output limit. */
#ifndef WORKER_COMMANDS_JOB_OUTPUT_H
#define WORKER_COMMANDS_JOB_OUTPUT_H

#include "worker/commands/command.h"

struct job_output;

/* While the log is congested, it holds `command` back. */
struct job_output *job_output_open(uv_loop_t *loop, struct session *session, const char *job,
                                   struct command *command);
void job_output_add(struct job_output *output, int stream, const char *data, size_t size);
/* Logs what it still holds, and frees it. */
void job_output_close(struct job_output *output);

#endif
