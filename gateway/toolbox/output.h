/* An execution's `outputs` (run.h) as plain text and pictures. */
#ifndef GATEWAY_TOOLBOX_OUTPUT_H
#define GATEWAY_TOOLBOX_OUTPUT_H

#include "kernelgate/json.h"

/* Appends the text, uncut. `stream` picks stdout or stderr; NULL takes every kind of output, in order. */
void output_render(struct buffer *out, const json_t *result, const char *stream);
/* Appends the most readable form in a MIME bundle. */
void output_append_bundle(struct buffer *out, const json_t *bundle);
/* Adds image items to `items`, which must be empty, and says in `note` if some were left out. */
void output_add_images(json_t *items, const json_t *result, struct buffer *note);

/* Does nothing if `string` is not one. */
void output_append_string(struct buffer *out, const json_t *string);
/* Ends the last line, if it is open. */
void output_start_line(struct buffer *out);

#endif
