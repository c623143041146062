/* sessions://, session://NAME, and beneath that files/PATH and executions/ID. */
#ifndef GATEWAY_DOORS_MCP_RESOURCES_H
#define GATEWAY_DOORS_MCP_RESOURCES_H

#include "gateway/doors/mcp/rpc.h"

void resources_list(struct rpc *rpc);
void resources_list_templates(struct rpc *rpc);
void resources_read(struct rpc *rpc);

#endif
