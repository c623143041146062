/* Tools that a user saves: code that defines run(args), which is then offered under its own name. */
#ifndef GATEWAY_TOOLBOX_SAVED_H
#define GATEWAY_TOOLBOX_SAVED_H

#include "gateway/toolbox/tool_records.h"

#define SAVED_TOOL_KIND "tool"

enum {
    SAVED_TOOLS_MAX = 200
};

/* clang-format off */
#define SAVED_NAME_ARGUMENT \
    {"name", FIELD_ID, "Letters, digits and _, not starting with a digit.", .required = true}
#define SAVED_LABEL_ARGUMENTS \
    {"display_name", FIELD_TEXT, "A short title for people; by default, the name.", .max = 100}, \
    {"description", FIELD_TEXT, "What it does and when to use it.", .required = true, .min = 1, .max = 2000}, \
    {"trigger_words", FIELD_TEXT, "Comma-separated words by which to find it.", .max = 500}, \
    {"category", FIELD_TEXT, "A word to group it by.", .max = 50, .default_json = "\"general\""}, \
    {"replace", FIELD_FLAG, "Replace the one that has this name.", .default_json = "false"}
#define SAVED_LABEL_FIELDS \
    {"name", FIELD_TEXT, "Its name."}, {"display_name", FIELD_TEXT, "Its title."}, \
    {"description", FIELD_TEXT, "What it does."}, {"trigger_words", FIELD_TEXT, "Words by which to find it."}, \
    {"category", FIELD_TEXT, "Its group."}, TOOL_RECORDS_UPDATED_FIELD
#define SAVED_CODE_RULES \
    "It must parse, define run(args) at the top level, and use no network, subprocess, ctypes or pickle " \
    "module, no eval or exec, and no shell command."
/* clang-format on */

/* Checks the labels and fills in their defaults. If they will not do, it ends the call and returns true. */
bool saved_refused_labels(struct tool_call *call);

/* How to store a record that the call's `replace` argument governs. `summary` is borrowed. */
struct record_write saved_write(const struct tool_call *call, json_t *summary, int64_t max_records);
/* Ends the call and returns true if such a write failed. */
bool saved_write_failed(struct tool_call *call, const struct failure *failure);

/* Scans the call's `code` and saves it as a tool. If either fails, it ends the call instead of going on. */
void saved_create(struct tool_call *call, void (*then)(struct tool_call *call));

void saved_call(struct tool_call *call, json_t *saved);
void saved_announce_change(struct tool_call *call);

#endif
