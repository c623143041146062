/* Checks the members of a kernel's event, which is passed on without being built. */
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
    size_t max_items; /* For SCAN_STRINGS. */
};

/*
 * Whether `text` is one object with only these members, each at most once. `members` ends with a NULL name.
 * What passes is sure to be accepted by json_parse, and fits on one line.
 */
bool scan_object(const char *text, size_t size, const struct scan_member *members);

#endif
