/*
 * A tool that an agent can call, and one call of it. A call ends exactly once, now or later, in tool_finish
 * or one of its shorthands, and is freed there. Results have the shape of MCP's, whose door is the host.
 */
#ifndef GATEWAY_TOOLBOX_TOOL_H
#define GATEWAY_TOOLBOX_TOOL_H

#include "gateway/auth/caller.h"
#include "gateway/gateway.h"
#include "kernelgate/json.h"

struct tool_call;

enum tool_hint {
    HINT_READ_ONLY = 1 << 0,
    HINT_DESTRUCTIVE = 1 << 1,
    HINT_IDEMPOTENT = 1 << 2,
    HINT_OPEN_WORLD = 1 << 3,
};

/* When a sub-agent's token may call the tool. */
enum tool_delegation {
    DELEGATE_NEVER,
    DELEGATE_IF_NAMED,
    DELEGATE_BY_DEFAULT,
    DELEGATE_ALWAYS,
};

struct tool {
    const char *name;
    const char *title;
    const char *description;
    const struct field *input;
    const struct field *output; /* None is required, since a failure has only `error`. */
    unsigned hints;
    enum tool_delegation delegation;
    void (*run)(struct tool_call *call); /* The arguments have passed `input`. */
};

/* What a call needs from whoever speaks to the agent. `prompt` is an `ask_user` event. */
struct tool_host {
    /* Takes `result`, which is NULL for a cancelled call, and frees the call. */
    void (*finish)(struct tool_call *call, json_t *result);
    /* `message` is NULL for a mere sign of life. */
    void (*progress)(struct tool_call *call, const char *message);
    bool (*can_ask)(const struct tool_call *call, const json_t *prompt);

    /* A host has either these two, to show a prompt while the call goes on, ... */
    void (*ask)(struct tool_call *call, json_t *prompt, const char *problem);
    void (*withdraw)(struct tool_call *call);
    /* ... or this, which ends the call with the prompt, and later gives `state` (taken) to tracker_resume. */
    void (*park)(struct tool_call *call, json_t *prompt, const char *problem, json_t *state);

    void (*tools_changed)(struct tool_call *call); /* Optional. */
};

/* Who calls, and from where. All of it is borrowed for the length of the call. */
struct tool_user {
    struct gateway *gateway;
    struct caller caller;
    const char *base_url;
    const char *default_session;
    bool core; /* It has only the core tools, and no session but the default. */
    /* It is spawn_subagent's, so whatever it is told goes to the model's endpoint. */
    bool is_operators_model;
    json_t *allowed_tools; /* A sub-agent's: the names, of which none means the default set. */
};

struct tool_call {
    const struct tool_user *user;
    const struct tool_host *host;
    const char *name;
    json_t *arguments;

    json_t *notes; /* An object in which a tool keeps things between its steps. */
    bool cancelled;
    bool stop_work; /* The cancellation is the agent's wish, not the gateway's stopping. */
    /* Set during a long wait. It must end the call, at once or soon. */
    void (*on_cancel)(struct tool_call *call);
    void *work; /* What on_cancel needs. */
    /* The id that execute_code is to give its cell, if the host must know it beforehand; or NULL. */
    const char *cell_id;
};

#define SESSION_ARGUMENT                                                                                     \
    {                                                                                                        \
        "session", FIELD_ID, "The session's name. Leave it out to use your default session."                 \
    }
#define KEYWORD_ARGUMENT(where)                                                                              \
    {                                                                                                        \
        "keyword", FIELD_TEXT, "Only those with all of these words in " where ", in any case.", .max = 200   \
    }

const char *tool_text(const struct tool_call *call, const char *argument);
/* The `session` argument, or the default. */
const char *tool_session(const struct tool_call *call);

/* The words that tell the agent to pass `session` before another argument, if its tools take one. */
struct session_words {
    char text[ID_SIZE + 16];
};
struct session_words tool_session_words(const struct tool_user *user, const char *session);

/* On the loop's clock, when a call that waits must return. `wait_s` is 0 for the default. */
uint64_t tool_deadline_ms(const struct tool_call *call, double wait_s);

/* The caller, for the tools' own requests, which need no approval and may use sessions of their own. */
struct caller tool_internal_caller(const struct tool_call *call);

/* A result with one text item. Takes `structured`; without `text`, the text is its JSON. */
json_t *tool_result(json_t *structured, const char *text);
json_t *tool_failure(const struct failure *failure);
void tool_result_add(json_t *result, json_t *item);

void tool_finish(struct tool_call *call, json_t *result);
void tool_reply(struct tool_call *call, json_t *structured);
void tool_fail(struct tool_call *call, const struct failure *failure);
void tool_refuse(struct tool_call *call, enum failure_code code, const char *hint, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
/* Ends the call and returns true if there is a failure. */
bool tool_failed(struct tool_call *call, const struct failure *failure);
/* Appends an error object's code, whether to retry, and its hint. */
void tool_append_advice(struct buffer *out, const json_t *error);

/* A short wait is left to end by itself, so the call may outlive this. */
void tool_cancel(struct tool_call *call, bool stop_work);

/* A new object with those members of `object` that `fields` names. */
json_t *tool_pick(const struct field *fields, const json_t *object);

#endif
