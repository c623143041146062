#include "worker/streams/backlog.h"

struct tag_run {
    int64_t end;
    int64_t tag;
};

void backlog_append(struct backlog *backlog, int tag, const char *data, size_t size)
{
    buffer_append(&backlog->bytes, data, size);
    backlog->end += (int64_t)size;
    struct tag_run *runs = (struct tag_run *)backlog->runs.data;
    size_t count = backlog->runs.size / sizeof *runs;
    if (count > 0 && runs[count - 1].tag == tag)
        runs[count - 1].end = backlog->end;
    else
        buffer_append(&backlog->runs, &(struct tag_run){backlog->end, tag}, sizeof *runs);
}

void backlog_trim(struct backlog *backlog, int64_t offset)
{
    if (offset <= backlog->start)
        return;
    buffer_consume(&backlog->bytes, offset - backlog->start);
    backlog->start = offset;
    while (backlog->runs.size > 0 && ((struct tag_run *)backlog->runs.data)->end <= offset)
        buffer_consume(&backlog->runs, sizeof(struct tag_run));
}

size_t backlog_peek(const struct backlog *backlog, int64_t offset, int *tag, const char **data)
{
    const struct tag_run *runs = (const struct tag_run *)backlog->runs.data;
    if (offset == backlog->end)
        return 0;
    size_t low = 0, high = backlog->runs.size / sizeof *runs - 1;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (runs[middle].end > offset)
            high = middle;
        else
            low = middle + 1;
    }
    *tag = (int)runs[low].tag;
    *data = backlog->bytes.data + (offset - backlog->start);
    return runs[low].end - offset;
}

void backlog_free(struct backlog *backlog)
{
    buffer_free(&backlog->bytes);
    buffer_free(&backlog->runs);
}
