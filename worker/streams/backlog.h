/* Tagged bytes that wait for a reader, such as a command's output. Offsets count from the first ever. */
#ifndef WORKER_STREAMS_BACKLOG_H
#define WORKER_STREAMS_BACKLOG_H

#include <stdint.h>

#include "kernelgate/buffer.h"

/* A zeroed one is empty. */
struct backlog {
    int64_t start, end;
    struct buffer bytes;
    struct buffer runs; /* Where the tag changes. */
};

void backlog_append(struct backlog *backlog, int tag, const char *data, size_t size);
/* Forgets what lies before `offset`. */
void backlog_trim(struct backlog *backlog, int64_t offset);
/* The size of the run of one tag at `offset`, which is from `start` to `end`; 0 at the end. */
size_t backlog_peek(const struct backlog *backlog, int64_t offset, int *tag, const char **data);
void backlog_free(struct backlog *backlog);

#endif
