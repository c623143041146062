/* A user's lasting records of one kind, as the tools keep them. Each value carries `format`. */
#ifndef GATEWAY_TOOLBOX_TOOL_RECORDS_H
#define GATEWAY_TOOLBOX_TOOL_RECORDS_H

#include "gateway/toolbox/tool.h"
#include "kernelgate/records.h"

enum {
    TOOL_RECORDS_FORMAT = 1
};

/* clang-format off */
#define TOOL_RECORDS_PAGE_ARGUMENTS \
    {"limit", FIELD_INTEGER, "The most to return.", .min = 1, .max = 200, .default_json = "50"}, \
    {"offset", FIELD_INTEGER, "How many to skip, for the next page.", .max = 100000, .default_json = "0"}
#define TOOL_RECORDS_COUNT_FIELD {"count", FIELD_INTEGER, "How many match, on all pages together."}
#define TOOL_RECORDS_UPDATED_FIELD {"updated_at", FIELD_TEXT, "When it was last changed, in UTC."}
/* clang-format on */

/* These pass the call as the callback's context. */
void tool_records_get(struct tool_call *call, const char *kind, const char *key, bus_callback *callback);
void tool_records_discard(struct tool_call *call, const char *kind, const char *key, bus_callback *callback);
/* Stamps `value` with `format` and `updated_at`. */
void tool_records_put(struct tool_call *call, const char *kind, const char *key, json_t *value,
                      struct record_write write, bus_callback *callback);
/* {value}: a number that this user has not had for this kind. */
void tool_records_next_id(struct tool_call *call, const char *kind, bus_callback *callback);

/* Gives the borrowed values in the order of their keys. If that fails, it ends the call instead. */
void tool_records_load(struct tool_call *call, const char *kind,
                       void (*loaded)(struct tool_call *call, json_t *values));

/* Replies {count, NAME: one page of `values`, which it takes}, each reduced to `fields`. */
void tool_records_reply_page(struct tool_call *call, const char *name, json_t *values,
                             const struct field *fields);

/* The values that match the `keyword` argument in `members`, most recently changed first. */
json_t *tool_records_search(const struct tool_call *call, const json_t *values, const char *const *members);

#endif
