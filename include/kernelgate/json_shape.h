/* Checks the members of an object that is passed on as text, such as a display, without building it. */
#ifndef KERNELGATE_JSON_SHAPE_H
#define KERNELGATE_JSON_SHAPE_H

#include <stdbool.h>
#include <stddef.h>

enum shape_type {
    SHAPE_OBJECT,
    SHAPE_STRING,
    SHAPE_STRINGS,
    SHAPE_FLAG
};

struct shape_member {
    const char *name;
    enum shape_type type;
    bool required;
    size_t max_items; /* For SHAPE_STRINGS. */
};

/*
 * Whether `text` is one object with only these members, each at most once. `members` ends with a NULL name.
 * What passes is sure to be accepted by json_parse, and fits on one line.
 */
bool json_has_shape(const char *text, size_t size, const struct shape_member *members);

#endif
