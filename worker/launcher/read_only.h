/*
 * Keeps workspaces.read_only from the code in a sandbox on workspaces.folder. Each path is mounted on itself,
 * read-only. So is each folder on the way to it, but writable: a mount point cannot be renamed or removed.
 */
#ifndef WORKER_LAUNCHER_READ_ONLY_H
#define WORKER_LAUNCHER_READ_ONLY_H

#include "kernelgate/failure.h"
#include "worker/sandbox/confinement.h"

struct launcher;
struct sandbox;

/* The borrowed list for a sandbox whose home is `home`, which may be NULL. NULL if nothing is read-only
 * there. */
const json_t *read_only_paths(const struct launcher *launcher, const char *home);

/*
 * Adds a mount for each of those that exist now, since git replaces its config with each change. The caller
 * closes the new descriptors once it has started the sandbox, also after a failure.
 */
int read_only_grant(const struct sandbox *sandbox, struct confinement *confinement, struct failure *failure);

/* Once it is built: has whatever replaces one of them from outside made read-only too, until the sandbox
 * ends. */
void read_only_guard(const struct sandbox *sandbox);

#endif
