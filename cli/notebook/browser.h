/* Showing the notebook in the person's browser. */
#ifndef CLI_NOTEBOOK_BROWSER_H
#define CLI_NOTEBOOK_BROWSER_H

#include <sys/types.h>

#include "kernelgate/settings.h"

struct visit {
    pid_t server;         /* The `up` that has the state folder, or is about to. */
    const char *notebook; /* Its path in the served folder; NULL for a new one. */
};

/* Returns at once. A process of its own waits until the server is ready, and gives up if that ends first. */
void browser_open_when_ready(const struct settings *settings, const struct visit *visit);

#endif
