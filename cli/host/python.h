/* The Python that runs users' code. */
#ifndef CLI_HOST_PYTHON_H
#define CLI_HOST_PYTHON_H

#include "kernelgate/settings.h"

struct python_recipe {
    const char *folder;     /* Beneath the state folder. */
    const char *base;       /* The interpreter to build on, which is run unconfined. NULL for the system's. */
    const json_t *packages; /* Besides those that kernelgate itself needs. */
};

/* A new array: what every environment needs, and then `packages`, which may be NULL. */
json_t *python_requirements(const json_t *packages);

/* Builds or updates FOLDER/bin/python with uv, and returns when it is done: at once, if nothing has changed.
 */
int python_build(const struct settings *settings, const struct python_recipe *recipe,
                 struct failure *failure);

/* Makes `python.path` absolute. Where it is unset, builds or updates the state folder's environment and uses
 * that. */
int python_prepare(struct settings *settings, struct failure *failure);

/* Checks that the current user can run `python.path`, and that it has what a kernel needs. */
int python_check(const struct settings *settings, struct failure *failure);

#endif
