/*
 * Programs that run in a session's sandbox beside its kernel: the `command_*` rows of the request table.
 * Their output waits here, up to a bound, until a gateway asks for it.
 */
#ifndef WORKER_COMMANDS_COMMANDS_H
#define WORKER_COMMANDS_COMMANDS_H

#include "worker/files/files.h"

struct commands;
struct sandbox;

/* Costs nothing until the first command. */
struct commands *commands_new(uv_loop_t *loop, struct sandbox *sandbox);
/* Kills the commands and answers what waits. Call it before the sandbox is destroyed. */
void commands_close(struct commands *commands);

/* These four are like their namesakes in files.h, except that `reply` may be called from within. */
bool commands_handles(const char *type);
char *commands_describe_change(const json_t *request);
void commands_handle(struct commands *commands, json_t *request, const char *payload, size_t payload_size,
                     files_reply reply, void *context);
bool commands_busy(const struct commands *commands);

#endif
