/* Prints a list of JSON objects as a table on standard output. */
#ifndef CLI_COLUMNS_H
#define CLI_COLUMNS_H

#include <jansson.h>

struct column {
    const char *heading, *key;
};

/* `columns` has at most 8, and ends with a NULL heading. */
void columns_print(const struct column *columns, const json_t *rows);

#endif
