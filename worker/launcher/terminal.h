/* Programs that run on a pseudo-terminal. */
#ifndef WORKER_LAUNCHER_TERMINAL_H
#define WORKER_LAUNCHER_TERMINAL_H

#include "worker/launcher/launcher.h"

/*
 * Like sandbox_start_command, with a new terminal as the program's controlling one. `control` and `output`
 * are both its master, and `errors` is -1. The sandbox must be built, as it is while a kernel runs there.
 */
struct process *sandbox_start_terminal(struct sandbox *sandbox, const struct command_options *options,
                                       struct process_pipes *pipes, process_exit_callback *exited,
                                       void *context, struct failure *failure);

#endif
