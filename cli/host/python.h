/* The Python that runs users' code. */
#ifndef CLI_HOST_PYTHON_H
#define CLI_HOST_PYTHON_H

#include "kernelgate/settings.h"

/* Makes `python.path` absolute. Where it is unset, builds or updates the state folder's environment and uses
 * that. */
int python_prepare(struct settings *settings, struct failure *failure);

/* Checks that the current user can run `python.path`, and that it has what a kernel needs. */
int python_check(const struct settings *settings, struct failure *failure);

#endif
