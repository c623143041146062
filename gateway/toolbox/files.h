#ifndef GATEWAY_TOOLBOX_FILES_H
#define GATEWAY_TOOLBOX_FILES_H

#include <stdbool.h>
#include <stddef.h>

/* The most that one tool call or resource reads. */
enum {
    FILES_MAX_READ_BYTES = 7000000
};

bool files_is_text(const char *data, size_t size);

#endif
