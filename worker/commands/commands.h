/*
 * Programs that run in a session's sandbox beside its kernel: the `command_*` rows of the request table.
 * Their output waits here, up to a bound, until a gateway has given credit for it.
 */
#ifndef WORKER_COMMANDS_COMMANDS_H
#define WORKER_COMMANDS_COMMANDS_H

#include "worker/module.h"

extern const struct worker_module commands_module;

#endif
