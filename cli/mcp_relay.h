/* Carries MCP messages to a gateway's /mcp, one POST each, and hands back all that comes of them. */
#ifndef CLI_MCP_RELAY_H
#define CLI_MCP_RELAY_H

#include <curl/curl.h>
#include <jansson.h>
#include <stdbool.h>

#include "cli/endpoint.h"

struct mcp_relay;

/* `deliver` gets each message for the client, as one line without its break. `session` may be NULL. */
struct mcp_relay *mcp_relay_new(const struct endpoint *endpoint, const char *tools, const char *session,
                                void (*deliver)(const char *line, size_t size));
/* Cancels the calls that are still open, and ends a legacy session. */
void mcp_relay_free(struct mcp_relay *relay);

/* Takes `message`. Every request gets a response, which is an error if the gateway gave none. */
void mcp_relay_send(struct mcp_relay *relay, json_t *message);
size_t mcp_relay_pending(const struct mcp_relay *relay);

/* Waits for the gateway, one of `watched` or the time limit, and does what has become possible. */
void mcp_relay_wait(struct mcp_relay *relay, struct curl_waitfd *watched, unsigned count, int timeout_ms);

#endif
