#ifndef GATEWAY_TOOLBOX_FILES_H
#define GATEWAY_TOOLBOX_FILES_H

#include "gateway/toolbox/tool.h"

/* The most that one tool call or resource reads. */
enum {
    FILES_MAX_READ_BYTES = 7000000
};

bool files_is_text(const char *data, size_t size);

/* {path, size, url} for an entry (transfer.h). */
json_t *files_describe(const char *base_url, const char *session, const json_t *entry);

#endif
