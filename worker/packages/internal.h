/* What the installer's files share. */
#ifndef WORKER_PACKAGES_INTERNAL_H
#define WORKER_PACKAGES_INTERNAL_H

#include "worker/packages/packages.h"

struct install;

/* Like packages_install, for requirements that have been checked. The install is freed before `done` returns.
 */
struct install *install_start(struct sandbox *session, json_t *requirements, bool upgrade,
                              const struct packages_events *events, void *context, struct failure *failure);
void install_cancel(struct install *install);

/* Serves the `pip` command inside one sandbox; see worker/kernel/packages_pip.py. */
struct pip_server;
/* NULL if the worker is out of descriptors. */
struct pip_server *pip_server_open(struct sandbox *sandbox, packages_audit_callback *audit, void *context);
void pip_server_close(struct pip_server *server);

/* uv's cache. An install holds it; when the last one lets go, it is emptied if it has grown too large. */
char *cache_hold(const struct launcher *launcher);
void cache_release(struct launcher *launcher);

#endif
