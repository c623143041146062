#include "gateway/doors/mcp/modern.h"

#include <string.h>

#include "gateway/doors/mcp/methods.h"
#include "kernelgate/text.h"

#define ENCODED_START "=?base64?"
#define ENCODED_END "?="

bool modern_wants(const struct mcp_post *post)
{
    const char *header = http_header(post->http, "mcp-protocol-version");
    enum mcp_revision revision = mcp_revision_find(header);
    if (mcp_meta(post->body, MCP_META("protocolVersion")) || revision == MCP_MODERN)
        return true;
    return header && revision == MCP_UNKNOWN_REVISION &&
           !text_equal(json_get_text(post->body, "method"), "initialize");
}

static bool header_repeats(const struct mcp_post *post, const char *name, const char *expected)
{
    const char *value = http_header(post->http, name);
    if (!value || !expected)
        return false;
    value += strspn(value, " \t");
    size_t size = strlen(value), marks = strlen(ENCODED_START ENCODED_END);
    while (size && strchr(" \t", value[size - 1]))
        size--;
    struct buffer decoded = {0};
    if (size > marks && text_starts_with(value, ENCODED_START) &&
        text_starts_with(value + size - strlen(ENCODED_END), ENCODED_END) &&
        base64_append_decoded(&decoded, value + strlen(ENCODED_START), size - marks) && decoded.size) {
        value = decoded.data;
        size = decoded.size;
    }
    bool same = size == strlen(expected) && memcmp(value, expected, size) == 0;
    buffer_free(&decoded);
    return same;
}

static json_t *supported_versions(void)
{
    json_t *versions = json_array();
    for (int revision = MCP_MODERN; revision >= MCP_2024_11; revision--)
        json_array_append_new(versions, json_string(mcp_revision_name(revision)));
    return versions;
}

static bool refuse(struct mcp_post *post, int code, json_t *data, const char *message)
{
    post_refuse(post, 400, code, data, message);
    return false;
}

bool modern_admit(struct mcp_post *post)
{
    const json_t *body = post->body, *capabilities = mcp_meta(body, MCP_META("clientCapabilities"));
    const char *version = json_string_value(mcp_meta(body, MCP_META("protocolVersion")));
    const char *method = json_get_text(body, "method"), *target = mcp_target_name(body);
    post->revision = MCP_MODERN;
    if (json_is_array(body))
        return refuse(post, RPC_INVALID_REQUEST, NULL, "This version of the protocol has no batches.");
    if (!method || !json_object_get(body, "id"))
        return true; /* Nothing but a request is acted on. */
    if (!version || !json_is_object(capabilities))
        return refuse(
            post, RPC_INVALID_PARAMS, NULL,
            "params._meta needs " MCP_META("protocolVersion") " and " MCP_META("clientCapabilities"));
    if (!header_repeats(post, "mcp-protocol-version", version))
        return refuse(post, RPC_HEADER_MISMATCH, NULL,
                      "The MCP-Protocol-Version header must repeat the version in params._meta.");
    if (!text_equal(version, MCP_MODERN_VERSION))
        return refuse(post, RPC_UNSUPPORTED_VERSION,
                      json_pack("{so ss}", "supported", supported_versions(), "requested", version),
                      "Unsupported protocol version. Those before " MCP_MODERN_VERSION
                      " start with initialize.");
    if (!header_repeats(post, "mcp-method", method))
        return refuse(post, RPC_HEADER_MISMATCH, NULL, "The Mcp-Method header must repeat the method.");
    if (target && !header_repeats(post, "mcp-name", target))
        return refuse(post, RPC_HEADER_MISMATCH, NULL,
                      "The Mcp-Name header must repeat params.name or params.uri.");
    post->elicitation = json_incref(json_object_get(capabilities, "elicitation"));
    return true;
}

void modern_discover(struct rpc *rpc)
{
    rpc_reply_uncached(rpc,
                       json_pack("{so s{s{} s{}} ss}", "supportedVersions", supported_versions(),
                                 "capabilities", "tools", "resources", "instructions", mcp_instructions));
}
