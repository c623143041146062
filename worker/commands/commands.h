/*
 * Programs that run in a session's sandbox beside its kernel: the rows of commands.def and jobs.def.
 */
#ifndef WORKER_COMMANDS_COMMANDS_H
#define WORKER_COMMANDS_COMMANDS_H

#include "worker/module.h"

struct command;
struct jobs;

extern const struct worker_module commands_module;

/* The rest is for the files beside this one. */

uv_loop_t *commands_loop(void);
struct jobs *commands_jobs(struct session *session);
/* Starts one as command_start does, and keeps it under `*number`. On failure it refuses the call. */
struct command *commands_start(struct call *call, json_t *spec, int64_t *number);
/* Even one that has ended, for as long as it is kept; or NULL. */
struct command *commands_find(struct session *session, int64_t number);
/* The running one whose spec has this `name`, or NULL. */
struct command *commands_find_named(struct session *session, const char *name, int64_t *number);
/* What the session has lost, if no command has told of it yet: lines to free(), or NULL. */
char *commands_take_notices(struct session *session);

/* For `command_start` and `terminal_start`. The first ends the call, and borrows `spec`. */
void commands_start_argv(struct call *call, json_t *spec);
/* For those and `exec`. The details have all that decides what will run. */
char *commands_approval_question(const struct call *call);
json_t *commands_approval_details(const struct call *call);

#endif
