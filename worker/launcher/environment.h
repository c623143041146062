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
    bool on_demand;        /* Its template is started when a process is wanted, and never by a timer. */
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

/* The sandbox of an untrusted Python's template; see enclosure.c. */
struct enclosure {
    struct helper helper;
    pid_t init_pid;           /* 0 until it is built. */
    struct sandbox **waiting; /* Held, to be built once it is. */
    size_t waiting_count;
};

struct environment {
    struct launcher *launcher;
    TAILQ_ENTRY(environment) link;
    struct environment_options options; /* `ready` is NULL once it has been called. */

    json_t *description; /* Of a named one; see named.c. Its options borrow from this. */
    json_t *origins;     /* As in `struct confinement`. NULL unless it needs an enclosure. */
    struct enclosure enclosure;

    /* The default one's template reports these two, so they are empty until it has first been warm. */
    char python_version[32];
    json_t *shared_paths; /* The host paths that its sandboxes can read. */

    struct warm_template template;
    struct package_cache cache;
    TAILQ_HEAD(, sandbox) spares; /* Oldest first. Each has a kernel that waits for its task. */
    int spare_count;
    uv_timer_t refill_timer;
};

/* Adds it to the launcher's table, and starts its template unless that is on demand. */
struct environment *environment_add(struct launcher *launcher, const struct environment_options *options);
/* Refuses a host path that holds one of the worker's secret files. */
int environment_check_secrets(const struct launcher *launcher, const char *path, struct failure *failure);
/* The same, for all that sessions must not read. */
int environment_check_shared(const struct launcher *launcher, const char *path, struct failure *failure);
/* Fills in `shared_paths`, for a Python that sandboxes show at the host's own paths. */
int environment_share_paths(struct environment *environment, const json_t *python_paths,
                            struct failure *failure);
/* Those of its image, borrowed; or NULL. They must never reach a program that runs on the host. */
json_t *environment_variables(const struct environment *environment);
/* The folders in which programs are looked for after its Python's own, with colons between them. */
const char *environment_search_path(const struct environment *environment);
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

/* named.c. It blocks. */
int named_environments_add(struct launcher *launcher, struct failure *failure);

/* enclosure.c */
/* False with errno. */
bool enclosure_put_filter(const struct launcher *launcher);
/* Lets a sandbox read its environment's image or foreign Python, if there is one. */
int enclosure_grant(const struct environment *environment, struct confinement *confinement,
                    struct failure *failure);
/* Whether the sandbox can be built now. If not, its tier is asked again later, or it is told that it is
 * broken. */
bool enclosure_admit(struct sandbox *sandbox);
/* Takes a sandbox's command, and gives the one to run. */
json_t *enclosure_nest(const struct environment *environment, json_t *bubblewrap);
/* A new command that runs this one inside. */
json_t *enclosure_enter(const struct environment *environment, const json_t *command);
void enclosure_stop(struct environment *environment);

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
