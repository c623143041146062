/* Words an execution's result (run.h, with `collect_outputs`) for a model. */
#ifndef GATEWAY_TOOLBOX_REPORT_H
#define GATEWAY_TOOLBOX_REPORT_H

#include "gateway/toolbox/tool.h"

extern const struct field report_fields[];

#define REPORT_PROMPT_FIELD                                                                                  \
    {                                                                                                        \
        "prompt", FIELD_OBJECT, "The open question: its id (`prompt`), `question`, `kind` and `options`."    \
    }
#define REPORT_NOTEBOOK_FIELD                                                                                \
    {                                                                                                        \
        "notebook_url", FIELD_TEXT, "Where a person can answer the open question."                           \
    }

struct report_options {
    const char *remark; /* A sentence to add, or NULL. */
    bool throw_away;    /* The session is gone, so nothing in it can be linked to. */
    json_t *links;      /* More items for the end, or NULL. The report takes them. */
};

/*
 * Finishes the call, at once or soon, with one text that holds everything, then images, then links. `result`
 * is borrowed, and must not be changed afterwards.
 */
void report_execution(struct tool_call *call, json_t *result, struct report_options options);

/* Says in both forms that `prompt`, an `ask_user` event, is open, and how to go on. */
void report_open_prompt(const struct tool_user *user, json_t *prompt, json_t *structured,
                        struct buffer *text);

/* The result of a call that is no cell, whose approval `prompt` is open. `wait` follows it as `id`. */
json_t *report_open_approval(const struct tool_user *user, json_t *prompt, const char *id);

#endif
