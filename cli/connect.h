/* Which gateway a client command talks to: the one named in the settings, or else the local `up`. */
#ifndef CLI_CONNECT_H
#define CLI_CONNECT_H

#include "kernelgate/settings.h"

struct connection {
    char *url;   /* As in http://127.0.0.1:8787, with any path prefix and no final slash. */
    char *token; /* May be empty. */

    const struct settings *settings;
    int lease_fd; /* Keeps an on-demand `up` running. */
};

/* Starts an `up` if none is named or running. Progress goes to standard error, and nothing to standard
 * output. */
int connection_open(struct connection *connection, struct settings *settings, struct failure *failure);

/* Stops an on-demand `up` if this was its last client; its sessions are kept for the next. Safe after a
 * failure. */
void connection_close(struct connection *connection);

#endif
