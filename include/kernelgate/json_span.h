/* Pieces of stored events, passed on as text: parsing a large display would stall the gateway. */
#ifndef KERNELGATE_JSON_SPAN_H
#define KERNELGATE_JSON_SPAN_H

#include <jansson.h>

#include "kernelgate/buffer.h"

struct json_span {
    const char *data; /* NULL for something absent. */
    size_t size;
};

struct json_span json_span_of(const char *text);
/* Sets each of `values` to the text of the member of the same index in `names`, which ends with NULL.
 * `object` is compact JSON. */
void json_span_find_members(struct json_span object, const char *const *names, struct json_span *values);
/* Adds a member to the open object in `out`, unless `value` is absent. */
void json_span_append_member(struct buffer *out, const char *name, struct json_span value);
/* NULL if it is absent or broken. */
json_t *json_span_parse(struct json_span value);

#endif
