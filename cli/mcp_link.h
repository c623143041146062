/* Carries MCP messages to a gateway's /mcp, one POST each, and hands back all that comes of them. */
#ifndef CLI_MCP_LINK_H
#define CLI_MCP_LINK_H

#include <curl/curl.h>
#include <jansson.h>
#include <stdbool.h>

#include "cli/connect.h"

struct mcp_link;

/* `deliver` gets each message for the client, as one line without its break. `session` may be NULL. */
struct mcp_link *mcp_link_new(const struct connection *connection, const char *session,
                              void (*deliver)(const char *line, size_t size));
/* Cancels the calls that are still open, and ends a legacy session. */
void mcp_link_free(struct mcp_link *link);

/* Takes `message`. Every request gets a response, which is an error if the gateway gave none. */
void mcp_link_send(struct mcp_link *link, json_t *message);
size_t mcp_link_pending(const struct mcp_link *link);

/* Waits for the gateway, one of `watched` or the time limit, and does what has become possible. */
void mcp_link_wait(struct mcp_link *link, struct curl_waitfd *watched, unsigned count, int timeout_ms);

#endif
