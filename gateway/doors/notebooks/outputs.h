/* Turns one execution's events into a cell's outputs, as web/src/model/events.ts does in the page. No I/O. */
#ifndef GATEWAY_DOORS_NOTEBOOKS_OUTPUTS_H
#define GATEWAY_DOORS_NOTEBOOKS_OUTPUTS_H

#include <jansson.h>

#include "kernelgate/buffer.h"
#include "kernelgate/events.h"

/* A zeroed one is empty. */
struct outputs {
    json_t *list;
    json_t *displays;   /* Those of `list` that have a display_id, by that. */
    const char *stream; /* The name of the one that `text` is from, or NULL. */
    struct buffer text; /* What follows `list`. */
    int64_t count;      /* The cell's, or 0 if it has not started. */
    bool clears_before_next;
};

void outputs_add(struct outputs *outputs, enum event_type type, json_t *event);
/* A remark of our own, such as that output is missing. */
void outputs_note(struct outputs *outputs, const char *text);
/* Appends them as a list in nbformat, in compact JSON. */
void outputs_write(struct outputs *outputs, struct buffer *out);
void outputs_free(struct outputs *outputs);

#endif
