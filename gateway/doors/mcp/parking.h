/*
 * The modern era's way to ask: the call ends with `input_required`, and the client repeats it with the
 * answer. `requestState` is only a random name for a record, which the repeat uses up; so it cannot be
 * forged, and a repeat never starts the tool afresh.
 */
#ifndef GATEWAY_DOORS_MCP_PARKING_H
#define GATEWAY_DOORS_MCP_PARKING_H

#include "gateway/doors/mcp/rpc.h"

/* For struct tool_host. */
void parking_park(struct tool_call *call, json_t *prompt, const char *problem, json_t *state);

bool parking_is_repeat(const struct rpc *rpc);
void parking_resume(struct rpc *rpc);

#endif
