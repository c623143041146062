/* Long text, a page at a time. */
#ifndef GATEWAY_TOOLBOX_TEXT_PAGE_H
#define GATEWAY_TOOLBOX_TEXT_PAGE_H

#include "gateway/toolbox/tool.h"

/* clang-format off */
#define TEXT_PAGE_OFFSET_ARGUMENT \
    {"offset", FIELD_INTEGER, "The byte at which to start.", .max = 1e12, .default_json = "0"}
#define TEXT_PAGE_FIELDS \
    {"text", FIELD_TEXT, "This page of the text."}, \
    {"size", FIELD_INTEGER, "The whole size in bytes."}, \
    {"next_offset", FIELD_INTEGER, "If there is more: pass this as `offset`."}
/* clang-format on */

/* A result with the page of UTF-8 `text` that starts at the call's `offset`. Takes `structured`. */
json_t *text_page_result(const struct tool_call *call, const char *text, size_t size, json_t *structured);

#endif
