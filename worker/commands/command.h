/* One program in a sandbox, and the streams and calls that wait on it. */
#ifndef WORKER_COMMANDS_COMMAND_H
#define WORKER_COMMANDS_COMMAND_H

#include "worker/module.h"

struct command;

/* Starts what a `command_start` call asks for, and does not end the call. NULL on failure. */
struct command *command_start(uv_loop_t *loop, const struct call *call, struct failure *failure);
/* Kills it if it still runs, and ends the streams and calls that wait. */
void command_close(struct command *command);

bool command_is_running(const struct command *command);
/* Whether it has ended, and its end was read or has long been there to read. */
bool command_is_spent(const struct command *command);
/* Its `command_start` request, borrowed. */
json_t *command_request(const struct command *command);

/* Each of these ends the call, now or later. */
void command_read(struct command *command, struct call *call);
void command_input(struct command *command, struct call *call);
void command_signal(struct command *command, struct call *call);

#endif
