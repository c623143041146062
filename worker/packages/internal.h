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

/* An installer's variables, which name uv's `cache` folder. Each of these returns a new value. */
json_t *sources_env(const struct settings *settings, const char *cache);
/* What packages/install.py and index.py are told of the `packages.*` settings and of pip's files. */
json_t *sources_job(const struct settings *settings);
/* The host paths that an installer with those variables must be able to read. */
json_t *sources_read_paths(const struct settings *settings, const json_t *env);

/* The index of a sandbox that runs real pip. `audit`, which may be NULL, hears of each download and refusal.
 */
struct package_index;
struct package_index *index_open(struct sandbox *sandbox, packages_audit_callback *audit, void *context);
/* Call it before sandbox_destroy. Accepts NULL. */
void index_close(struct package_index *index);

/* Serves the stand-in for `pip` inside one sandbox; see worker/kernel/packages/pip_command.py. */
struct pip_server;
/* NULL if the worker is out of descriptors. */
struct pip_server *pip_server_open(struct sandbox *sandbox, packages_audit_callback *audit, void *context);
void pip_server_close(struct pip_server *server);

#endif
