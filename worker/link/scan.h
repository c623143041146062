/* Validates compact JSON without building it, for displays that jansson would take most of a second over. */
#ifndef KERNELGATE_LINK_SCAN_H
#define KERNELGATE_LINK_SCAN_H

#include <stdbool.h>
#include <stddef.h>

enum scan_type {
    SCAN_OBJECT,
    SCAN_STRING,
    SCAN_STRINGS,
    SCAN_FLAG
};

struct scan_member {
    const char *name;
    enum scan_type type;
    bool required;
};

/*
 * Whether `text` is one object with only these members, each at most once. `members` ends with a NULL name.
 * What passes is sure to be accepted by json_parse. White space is refused, so what passes also fits on one
 * line.
 */
bool scan_object(const char *text, size_t size, const struct scan_member *members);

#endif
