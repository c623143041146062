/* The subcommands. Each returns the process's exit status. */
#ifndef CLI_COMMANDS_H
#define CLI_COMMANDS_H

#include "cli/options.h"

int command_up(struct options *options);
int command_notebook(struct options *options);
int command_gateway(struct options *options);
int command_worker(struct options *options);
int command_prepare(struct options *options);
int command_run(struct options *options);
int command_shell(struct options *options);
int command_status(struct options *options);
/* pause, resume, fork and close. */
int command_on_session(struct options *options);
/* mark, unmark, rewind and points. */
int command_on_points(struct options *options);
int command_token(struct options *options);
int command_drain(struct options *options);
int command_backup(struct options *options);
int command_restore(struct options *options);
int command_doctor(struct options *options);
int command_notify(struct options *options);
int command_mcp(struct options *options);

/* Prints the failure and its hint as one line on standard error, and returns `status`. */
int command_fail(const struct failure *failure, int status);

#endif
