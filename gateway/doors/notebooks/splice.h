/* Puts a cell's results into a notebook's text, and changes no other byte of it. No I/O. */
#ifndef GATEWAY_DOORS_NOTEBOOKS_SPLICE_H
#define GATEWAY_DOORS_NOTEBOOKS_SPLICE_H

#include <stdint.h>

#include "kernelgate/buffer.h"

struct cell_results {
    const char *id;      /* Of the cell, if the file gives its cells ids. */
    int64_t index;       /* Where it was, which tells apart cells with no id and the same source. */
    const char *source;  /* A cell with any other source has been edited since, and is left alone. */
    const char *outputs; /* A list, in compact JSON. */
    bool appends;        /* They follow the outputs that the cell has. */
    int64_t count;       /* 0 for none. */
};

/* False, with `text` as it was, if it has no such cell or would pass `max_size`. */
bool splice_results(struct buffer *text, const struct cell_results *results, size_t max_size);

#endif
