/* What the MCP door and the `mcp` command both know of the protocol. */
#ifndef KERNELGATE_MCP_H
#define KERNELGATE_MCP_H

#include "kernelgate/json.h"

#define MCP_META(name) "io.modelcontextprotocol/" name
#define MCP_MODERN_VERSION "2026-07-28"

/* In order of age. All but the last are "legacy": they have a handshake and a session. */
enum mcp_revision {
    MCP_2024_11,
    MCP_2025_03,
    MCP_2025_06,
    MCP_2025_11,
    MCP_MODERN,
    MCP_UNKNOWN_REVISION,
};

enum {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_METHOD_NOT_FOUND = -32601,
    RPC_INVALID_PARAMS = -32602,
    RPC_INTERNAL_ERROR = -32603,
    RPC_SERVER_ERROR = -32000,
    RPC_LEGACY_RESOURCE_NOT_FOUND = -32002,
    RPC_HEADER_MISMATCH = -32020,
    RPC_UNSUPPORTED_VERSION = -32022,
};

enum mcp_revision mcp_revision_find(const char *version);
const char *mcp_revision_name(enum mcp_revision revision);

/* A member of the message's `params._meta`, or NULL. */
json_t *mcp_meta(const json_t *message, const char *key);
/* What the Mcp-Name header must repeat, or NULL. */
const char *mcp_target_name(const json_t *message);

/* An error response. `id` is borrowed and `data` taken; either may be NULL. */
json_t *mcp_error(json_t *id, int code, json_t *data, const char *message);

/* Whether `name` may follow `/mcp?tools=`. */
bool mcp_is_tool_set(const char *name);

#endif
