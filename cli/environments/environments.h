/* Building each [environments.NAME] ahead of the worker. */
#ifndef CLI_ENVIRONMENTS_ENVIRONMENTS_H
#define CLI_ENVIRONMENTS_ENVIRONMENTS_H

#include "cli/host/identity.h"

/* Builds those that are new or have changed, and returns when they are done. It needs `python.path`. */
int environments_prepare(const struct settings *settings, const struct identity *identity,
                         struct failure *failure);

#endif
