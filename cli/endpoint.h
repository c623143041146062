/* Which gateway a client command talks to: the one named in the settings, or else the local `up`. */
#ifndef CLI_ENDPOINT_H
#define CLI_ENDPOINT_H

#include "kernelgate/settings.h"

struct endpoint {
    char *url;   /* As in http://127.0.0.1:8787, with any path prefix and no final slash. */
    char *token; /* May be empty. */

    const struct settings *settings;
    int lease_fd; /* Keeps an on-demand `up` running. */
};

/* Starts an `up` if none is named or running. Progress goes to standard error, and nothing to standard
 * output. */
int endpoint_open(struct endpoint *endpoint, struct settings *settings, struct failure *failure);

/* Stops an on-demand `up` if this was its last client; its sessions are kept for the next. Safe after a
 * failure. */
void endpoint_close(struct endpoint *endpoint);

#endif
