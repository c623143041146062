/* A command's recent output, from both streams in order of arrival. An offset counts bytes from its start. */
#ifndef WORKER_COMMANDS_BACKLOG_H
#define WORKER_COMMANDS_BACKLOG_H

#include <stdint.h>

#include "kernelgate/buffer.h"

/* A zeroed one is empty. */
struct backlog {
    int64_t start, end;
    struct buffer bytes;
    struct buffer runs; /* Where the stream changes. */
};

void backlog_append(struct backlog *backlog, int stream, const char *data, size_t size);
/* Forgets what lies before `offset`. */
void backlog_trim(struct backlog *backlog, int64_t offset);
/* The size of the run of one stream at `offset`, which is from `start` to `end`; 0 at the end. */
size_t backlog_peek(const struct backlog *backlog, int64_t offset, int *stream, const char **data);
void backlog_free(struct backlog *backlog);

#endif
