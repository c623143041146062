/* tools/list and tools/call: the toolbox's host. */
#ifndef GATEWAY_DOORS_MCP_CALLS_H
#define GATEWAY_DOORS_MCP_CALLS_H

#include "gateway/doors/mcp/rpc.h"

void calls_list(struct rpc *rpc);
void calls_start(struct rpc *rpc);
/* Ends a call that has started with a protocol error, in place of a result. */
void calls_refuse(struct rpc *rpc, const char *message);

/* An http_on_gone callback for a POST. */
void calls_on_client_gone(void *post);
/* Stops following every call, and leaves their code running. */
void calls_stop(struct mcp_door *door);

#endif
