/* What one gateway's doors share. It outlives every request, socket and door. */
#ifndef GATEWAY_GATEWAY_H
#define GATEWAY_GATEWAY_H

#include <stdbool.h>
#include <uv.h>

#include "kernelgate/settings.h"

struct gateway {
    uv_loop_t *loop;
    const struct settings *settings;
    struct bus *bus; /* For records.h and journal.h. */
    struct hub *hub;
    bool loopback; /* It listens on a loopback address only. */
    bool stopping;
    size_t connections; /* HTTP and WebSocket together. */

    /* Each of these is private to its module. */
    struct auth *auth;
    struct router *router;
    struct http_server *http;
    struct websocket_server *websockets;
};

/* Where a new notebook goes, unless its maker names another. */
#define NOTEBOOK_WORKSPACE "default"

/* Only an operator who has named the folder, or `up`, can be trusted to keep it when a worker is replaced. */
static inline bool gateway_keeps_notebook_files(const struct gateway *gateway)
{
    return settings_text(gateway->settings, "workspaces.dir")[0] != '\0';
}

#endif
