/*
 * Packages for one session. After packages_open, its pip and uv have an index, or in a tier without sockets a
 * stand-in that asks the worker to install. `dependencies` come by packages_install.
 */
#ifndef KERNELGATE_PACKAGES_H
#define KERNELGATE_PACKAGES_H

#include "worker/launcher/launcher.h"

/* One session's installer. */
struct packages;

/* Checks the form of `requirements` (strings) and the operator's lists, and installs nothing. */
int packages_check(const struct settings *settings, const json_t *requirements, struct failure *failure);

/* For the audit: the session's own code has fetched or installed packages, or with `failure` has not. */
typedef void packages_audit_callback(void *context, json_t *requirements, const struct failure *failure);

/* Call it right after sandbox_create. `audit` is told of only so many failures in an hour. */
struct packages *packages_open(struct sandbox *sandbox, packages_audit_callback *audit, void *context);
/* Call it before sandbox_destroy. It cancels what is running, without a callback. */
void packages_close(struct packages *packages);

struct packages_events {
    /* Whole lines of valid UTF-8, for the user. May be NULL. */
    void (*progress)(void *context, const char *text, size_t size);
    /* `failure` is NULL if it worked. */
    void (*done)(void *context, const struct failure *failure);
};

/*
 * Either fails at once or calls `done` once; one call at a time. A running kernel can import the packages as
 * soon as it is done. Install before sandbox_start_kernel where possible: a kernel whose packages replace
 * preloaded ones starts cold, and so sees them.
 */
int packages_install(struct packages *packages, json_t *requirements, const struct packages_events *events,
                     void *context, struct failure *failure);
/* Stops what packages_install began; `done` is not called. */
void packages_cancel(struct packages *packages);

#endif
