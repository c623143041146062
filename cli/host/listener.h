/* The gateway's socket, opened before root is given up and kept by `up` while a gateway restarts. */
#ifndef CLI_HOST_LISTENER_H
#define CLI_HOST_LISTENER_H

#include "kernelgate/settings.h"

/* Listens on `gateway.listen` and rewrites that as fd:N. Returns the descriptor, or -1. */
int listener_open(struct settings *settings, struct failure *failure);

/* The address at which this host reaches the socket, as in http://127.0.0.1:8787. To free(). */
char *listener_url(int fd);

#endif
