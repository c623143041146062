/*
 * An environment is one Python and all that the launcher keeps for it: the host paths that its sandboxes
 * read, its warm template, its spares and its package cache. Each sandbox belongs to one, for all its life.
 *
 * Environments share no state, so a template that is slow or dies holds up only its own sandboxes. They live
 * as long as their launcher: whatever is pending in one holds the launcher, not the environment.
 */
#ifndef WORKER_LAUNCHER_ENVIRONMENT_H
#define WORKER_LAUNCHER_ENVIRONMENT_H

#include <sys/queue.h>

#include "worker/launcher/helper.h"
#include "worker/launcher/launcher.h"

/* Everything here is borrowed for as long as the launcher lives. */
struct environment_options {
    const char *name;
    const char *python;    /* A path. */
    const json_t *preload; /* The modules that the template imports. */
    int spares;            /* How many to keep. */
    /* Called once, when a kernel can start or with the reason why none can. May be NULL. */
    void (*ready)(void *context, const struct failure *failure);
    void *context;
};

/* The Python process from which the environment's kernels and commands are forked; see template.c. */
struct warm_template {
    struct helper helper;
    bool warm;
    int failures; /* To start, in a row. */
    int forks_in_flight;
    TAILQ_HEAD(, process) queue;
    uv_timer_t retry_timer;
};

/* uv's cache; see package_cache.c. */
struct package_cache {
    char *path;
    int holders;
    bool trimming;
};

struct environment {
    struct launcher *launcher;
    TAILQ_ENTRY(environment) link;
    struct environment_options options; /* `ready` is NULL once it has been called. */

    /* The template reports these two, so they are empty until it has first been warm. */
    char python_version[32];
    json_t *shared_paths; /* The host paths that its sandboxes can read. */

    struct warm_template template;
    struct package_cache cache;
    TAILQ_HEAD(, sandbox) spares; /* Oldest first. Each has a kernel that waits for its task. */
    int spare_count;
    uv_timer_t refill_timer;
};

/* Adds it to the launcher's table, and starts its template. */
void environment_start(struct launcher *launcher, const struct environment_options *options);
/* NULL if there is none of that name. No name means DEFAULT_ENVIRONMENT. */
struct environment *environment_find(const struct launcher *launcher, const char *name);
/* Hands over the oldest spare, and sees to its replacement. NULL if there is none. */
struct sandbox *environment_take_spare(struct environment *environment);
/* Destroys the spares. The template runs on until template_stop, since it must collect the keepers. */
void environment_stop(struct environment *environment);
/* For the launcher's last release. */
void environment_free(struct environment *environment);

/* Calls `ready`. False if it has no such call to make, and then the caller must log `failure` and retry. */
bool environment_tell_ready(struct environment *environment, const struct failure *failure);
/* `description` is the template's first report: {version, paths}. */
void environment_on_template_warm(struct environment *environment, const json_t *description);
/* Its kernel died while it waited. `failure` may be NULL. */
void environment_on_spare_lost(struct sandbox *spare, const struct failure *failure);

/* template.c */
void template_start(struct environment *environment);
void template_stop(struct environment *environment);
/* Hands queued processes to the template, a few at a time. */
void template_feed(struct environment *environment);

/* package_cache.c. Each installer holds it; when the last lets go, it is emptied if it has grown too large.
 */
void package_cache_hold(struct environment *environment);
void package_cache_release(struct environment *environment);

#endif
