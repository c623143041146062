/* Which function serves which method, in which era. */
#ifndef GATEWAY_DOORS_MCP_METHODS_H
#define GATEWAY_DOORS_MCP_METHODS_H

#include "gateway/doors/mcp/rpc.h"

/* What a host tells its model about this server. */
extern const char mcp_instructions[];

/* Serves each message of a POST that its era has admitted. */
void methods_start(struct mcp_post *post);

#endif
