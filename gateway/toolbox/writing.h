/*
 * write_file's transfer. If it needs approval, the call returns with the notebook's link while the gateway
 * holds the bytes. The result then goes into a record, where `wait` finds it from any gateway.
 */
#ifndef GATEWAY_TOOLBOX_WRITING_H
#define GATEWAY_TOOLBOX_WRITING_H

#include "gateway/toolbox/tool.h"

/* Starts the id by which `wait` follows such a write. */
#define WRITING_ID_PREFIX "file-write-"

/* Both take over the call. */
void writing_start(struct tool_call *call, const char *data, size_t size);
void writing_wait(struct tool_call *call, const char *id, double wait_s);

#endif
