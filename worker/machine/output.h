/*
 * The output limit. Up to the limit everything passes. Past it, only the newest few kB of text pass each
 * second, after a note of how much was dropped, so that a runaway loop stays cheap and its end can still be
 * read.
 */
#ifndef KERNELGATE_OUTPUT_H
#define KERNELGATE_OUTPUT_H

#include <stdint.h>

#include "kernelgate/buffer.h"

enum {
    OUTPUT_TAIL_BYTES = 4096,
    OUTPUT_TAIL_INTERVAL_MS = 1000,
    OUTPUT_ENDING_BYTES = 256000,     /* Allowed past the limit for the cell's result or error. */
    OUTPUT_ERROR_TEXT_BYTES = 100000, /* What is kept of each text in an error that does not fit. */
};

struct output_sink {
    void (*text)(void *context, int stream, const char *text, size_t size);
    void (*dropped)(void *context, int64_t bytes);
};

struct output {
    const struct output_sink *sink;
    void *context;
    int64_t limit_bytes;

    /* The rest starts zeroed. */
    int64_t passed_bytes, dropped_bytes, ending_bytes;
    int64_t flush_at_ms; /* 0 when nothing is held back. */
    struct buffer tails[2];
    int last_stream;
};

/* `stream` is 0 or 1, and `text` is valid UTF-8. */
void output_write(struct output *output, int64_t now_ms, int stream, const char *text, size_t size);
/* Whether a display, or an `ending` (a result or an error), of this size may be sent now. */
bool output_admit(struct output *output, int64_t now_ms, size_t size, bool ending);
/* Appends the members of an error event, which are valid JSON, with each long string cut and marked so. */
void output_shorten_error(struct buffer *out, const char *members, size_t size);
/* Sends what is held back. Call it at `flush_at_ms`, and before an event that must follow the text. */
void output_flush(struct output *output);
/* Flushes, and starts a new allowance. */
void output_reset(struct output *output);
void output_free(struct output *output);

#endif
