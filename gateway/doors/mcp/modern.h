/* The era without sessions: each request says who its client is, and its headers repeat its body. */
#ifndef GATEWAY_DOORS_MCP_MODERN_H
#define GATEWAY_DOORS_MCP_MODERN_H

#include "gateway/doors/mcp/rpc.h"

bool modern_wants(const struct mcp_post *post);
/* Checks the request. If it will not do, this ends the post and returns false. */
bool modern_admit(struct mcp_post *post);
void modern_discover(struct rpc *rpc);

#endif
