/*
 * write_file's transfer. If it needs approval, the call returns with the notebook's link while the gateway
 * holds the bytes. The result then goes into a record, where `wait` finds it from any gateway.
 */
#ifndef GATEWAY_TOOLBOX_FILE_WRITE_H
#define GATEWAY_TOOLBOX_FILE_WRITE_H

#include "gateway/toolbox/tool.h"

/* Starts the id by which `wait` follows such a write. */
#define FILE_WRITE_ID_PREFIX "file-write-"

/* Both take over the call. */
void file_write_start(struct tool_call *call, const char *data, size_t size);
void file_write_wait(struct tool_call *call, const char *id, double wait_s);

#endif
