/* Pieces of stored events, passed on as text: parsing a large display would stall the gateway. */
#ifndef GATEWAY_DOORS_JUPYTER_SPAN_H
#define GATEWAY_DOORS_JUPYTER_SPAN_H

#include <jansson.h>

#include "kernelgate/buffer.h"

struct span {
    const char *data; /* NULL for something absent. */
    size_t size;
};

struct span span_of(const char *text);
/* Sets each of `values` to the text of the member of the same index in `names`, which ends with NULL.
 * `object` is compact JSON. */
void span_find_members(struct span object, const char *const *names, struct span *values);
/* Adds a member to the open object in `out`, unless `value` is absent. */
void span_append_member(struct buffer *out, const char *name, struct span value);
/* NULL if it is absent or broken. */
json_t *span_parse(struct span value);

#endif
