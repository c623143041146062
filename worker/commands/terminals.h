/* The `terminal_*` requests: commands on a terminal, and named shells that clients leave and come back to. */
#ifndef WORKER_COMMANDS_TERMINALS_H
#define WORKER_COMMANDS_TERMINALS_H

#include "worker/module.h"

void terminals_configure(const struct settings *settings);

void terminals_handle_start(struct call *call);
char *terminals_describe_start(const struct call *call);
void terminals_handle_attach(struct call *call);
char *terminals_describe_attach(const struct call *call);
void terminals_handle_resize(struct call *call);

#endif
