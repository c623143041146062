#include "kernelgate/mcp.h"

#include <string.h>

#include "kernelgate/text.h"

static const char *const versions[] = {"2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25",
                                       MCP_MODERN_VERSION};

enum mcp_revision mcp_revision_find(const char *version)
{
    enum mcp_revision revision = MCP_2024_11;
    while (revision < MCP_UNKNOWN_REVISION && !text_equal(version, versions[revision]))
        revision++;
    return revision;
}

const char *mcp_revision_name(enum mcp_revision revision)
{
    return versions[revision];
}

json_t *mcp_meta(const json_t *message, const char *key)
{
    return json_object_get(json_object_get(json_object_get(message, "params"), "_meta"), key);
}

const char *mcp_target_name(const json_t *message)
{
    const char *method = json_get_text(message, "method");
    const json_t *params = json_object_get(message, "params");
    if (text_equal(method, "resources/read"))
        return json_get_text(params, "uri");
    return text_equal(method, "tools/call") || text_equal(method, "prompts/get")
               ? json_get_text(params, "name")
               : NULL;
}

json_t *mcp_error(json_t *id, int code, json_t *data, const char *message)
{
    return json_pack("{ss sO* s{si so so*}}", "jsonrpc", "2.0", "id", id, "error", "code", code, "message",
                     json_from_bytes(message, strlen(message)), "data", data);
}

bool mcp_is_tool_set(const char *name)
{
    return text_equal(name, "core") || text_equal(name, "all");
}
