/* The tools that manage sessions, and what the others borrow from them. */
#ifndef GATEWAY_TOOLBOX_SESSIONS_H
#define GATEWAY_TOOLBOX_SESSIONS_H

#include "gateway/hub/hub.h"
#include "gateway/toolbox/tool.h"

/* Creates the session unless it exists. */
struct hub_call *sessions_ensure(struct gateway *gateway, const struct caller *caller, const char *session,
                                 bus_callback *callback, void *context);

/* Sends `request`, which it takes, as the tool's caller; the callback's context is the call. */
void sessions_request(struct tool_call *call, json_t *request, bus_callback *callback);
/* The `create` for an agent's session. */
json_t *sessions_creation(const struct gateway *gateway, const char *session);

#endif
