#ifndef GATEWAY_TOOLBOX_DELEGATION_H
#define GATEWAY_TOOLBOX_DELEGATION_H

#include "gateway/toolbox/tool.h"
#include "kernelgate/bus.h"

/* clang-format off */
#define DELEGATION_TOOLS_ARGUMENT \
    {"allowed_tools", FIELD_LIST, \
     "The tools that it may call. By default: execute_code, interrupt, undo, restart_session, the file tools " \
     "and your saved tools. exec, kill_job, run_temp_code and the tools that only read may be named too.", \
     .max = 100, .item = ITEM(.type = FIELD_ID)}
/* clang-format on */

struct delegation_use {
    const char *label; /* The token's, or NULL. */
    /* The call's notes have `session`, `token`, `token_id`, `expires_at` and `allowed_tools`. */
    void (*opened)(struct tool_call *call);
};

/* Makes a session and a token that lasts `life_s`, as the call's arguments say; or ends the call. */
void delegation_open(struct tool_call *call, int64_t life_s, const struct delegation_use *use);
/* Closes that session, and fails the call. */
void delegation_abandon(struct tool_call *call, const struct failure *failure);

/* For a delegated caller: a record whose value has `allowed_tools` and `base_url`. Without that record it may
 * do nothing. */
void delegation_load(struct gateway *gateway, const struct caller *caller, bus_callback *callback,
                     void *context);

#endif
