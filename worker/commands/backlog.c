#include "worker/commands/backlog.h"

struct stream_run {
    int64_t end;
    int64_t stream;
};

void backlog_append(struct backlog *backlog, int stream, const char *data, size_t size)
{
    buffer_append(&backlog->bytes, data, size);
    backlog->end += (int64_t)size;
    struct stream_run *runs = (struct stream_run *)backlog->runs.data;
    size_t count = backlog->runs.size / sizeof *runs;
    if (count > 0 && runs[count - 1].stream == stream)
        runs[count - 1].end = backlog->end;
    else
        buffer_append(&backlog->runs, &(struct stream_run){backlog->end, stream}, sizeof *runs);
}

void backlog_trim(struct backlog *backlog, int64_t offset)
{
    if (offset <= backlog->start)
        return;
    buffer_consume(&backlog->bytes, offset - backlog->start);
    backlog->start = offset;
    while (backlog->runs.size > 0 && ((struct stream_run *)backlog->runs.data)->end <= offset)
        buffer_consume(&backlog->runs, sizeof(struct stream_run));
}

size_t backlog_peek(const struct backlog *backlog, int64_t offset, int *stream, const char **data)
{
    const struct stream_run *runs = (const struct stream_run *)backlog->runs.data;
    for (size_t i = 0; i < backlog->runs.size / sizeof *runs; i++) {
        if (runs[i].end > offset) {
            *stream = (int)runs[i].stream;
            *data = backlog->bytes.data + (offset - backlog->start);
            return runs[i].end - offset;
        }
    }
    return 0;
}

void backlog_free(struct backlog *backlog)
{
    buffer_free(&backlog->bytes);
    buffer_free(&backlog->runs);
}
