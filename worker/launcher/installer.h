/*
 * What worker/packages needs of the launcher. An installer is a sandbox of its own, in its session's
 * environment, which can write the session's packages but sees none of its files. Where sessions run real pip
 * it has no network either, and only an index helper, which runs nothing of a session's, has the host's.
 */
#ifndef WORKER_LAUNCHER_INSTALLER_H
#define WORKER_LAUNCHER_INSTALLER_H

#include "worker/launcher/launcher.h"

enum {
    INDEX_PORT =
        61441 /* Above the ports that Linux gives out, and the same everywhere, for lock files' sake. */
};

struct installer_options {
    json_t *env;              /* Borrowed, like the next. */
    const json_t *read_paths; /* Host paths that it may read. */
    bool with_cache;          /* An installer with the host's network may write uv's cache. */
};

/* If so, it can write its own packages, and is to be given an index. If not, it has the stand-in for pip. */
bool sandbox_runs_real_pip(const struct sandbox *sandbox);

/* NULL if the disk has no room. It holds the session's volume until it is gone; end it with sandbox_destroy.
 */
struct sandbox *installer_create(struct sandbox *session, const struct installer_options *options,
                                 struct failure *failure);
/* Runs packages/install.py, adding to `job` (borrowed) where and how to put the files. */
struct process *installer_start(struct sandbox *installer, json_t *job, struct process_pipes *pipes,
                                process_exit_callback *exited, void *context, struct failure *failure);

/* A sandbox in the default environment, on behalf of `client`. End it with sandbox_destroy. */
struct sandbox *index_helper_create(const struct sandbox *client, const struct installer_options *options,
                                    struct failure *failure);
/* Runs packages/index.py on `listener` (borrowed), adding the cache's folder to `job`. */
struct process *index_helper_start(struct sandbox *helper, json_t *job, int listener,
                                   struct process_pipes *pipes, process_exit_callback *exited, void *context,
                                   struct failure *failure);
/* Has the sandbox's pip and uv use this port from their next run. False with errno. */
bool sandbox_name_index_port(struct sandbox *sandbox, int port);
/* `built` is called now if it is built, and again each time that it has been. NULL ends that. */
void sandbox_watch_building(struct sandbox *sandbox, void (*built)(void *context), void *context);

/* The folder of uv's cache for the sandbox's environment. */
const char *sandbox_package_cache(const struct sandbox *sandbox);
/* The host's folder of the named pipes, `request` and `reply`, through which its `pip` command asks. */
const char *sandbox_pip_folder(const struct sandbox *sandbox);
/* Its files were changed from outside it, so the watchdog must measure them again. */
void sandbox_note_written(struct sandbox *sandbox);
uv_loop_t *sandbox_loop(const struct sandbox *sandbox);
const struct settings *sandbox_settings(const struct sandbox *sandbox);

#endif
