/* What a gateway writes to the stream that `terminal_attach` opens. */
#ifndef KERNELGATE_TERMINAL_H
#define KERNELGATE_TERMINAL_H

enum {
    TERMINAL_TAG_KEYS,
    TERMINAL_TAG_SIZE, /* Columns and then rows, each as two bytes with the high one first. */
    TERMINAL_SIZE_BYTES = 4,
    TERMINAL_COLS = 80, /* Unless a size is given. */
    TERMINAL_ROWS = 24,
    TERMINAL_MAX_SIZE = 10000,
};

/* clang-format off */
#define TERMINAL_SIZE_FIELDS(need) \
    {"cols", FIELD_INTEGER, "The terminal's width, in characters.", .required = (need), .min = 1, .max = TERMINAL_MAX_SIZE}, \
    {"rows", FIELD_INTEGER, "Its height, in lines.", .required = (need), .min = 1, .max = TERMINAL_MAX_SIZE}
/* clang-format on */

#endif
