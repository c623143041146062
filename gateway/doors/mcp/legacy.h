/*
 * The era with a handshake. Its session is a record, so any gateway serves it, and what a client says about a
 * call that another gateway holds goes there as a signal.
 */
#ifndef GATEWAY_DOORS_MCP_LEGACY_H
#define GATEWAY_DOORS_MCP_LEGACY_H

#include "gateway/doors/mcp/rpc.h"

void legacy_listen(struct mcp_door *door);

/* Finds the post's session and calls methods_start, or else ends the post. */
void legacy_admit(struct mcp_post *post);
void legacy_end_session(struct http_request *request);

void legacy_initialize(struct rpc *rpc);
void legacy_cancel(struct rpc *rpc);
/* A client's response to elicitation/create. */
void legacy_take_response(struct rpc *rpc);

/* For struct tool_host. */
void legacy_ask(struct tool_call *call, json_t *prompt, const char *problem);
void legacy_withdraw(struct tool_call *call);

#endif
