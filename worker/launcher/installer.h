/*
 * What worker/packages needs of the launcher. An installer is a sandbox of its own, in its session's
 * environment. It has the host's network and can write the session's packages, but sees none of its files.
 */
#ifndef WORKER_LAUNCHER_INSTALLER_H
#define WORKER_LAUNCHER_INSTALLER_H

#include "worker/launcher/launcher.h"

struct installer_options {
    json_t *env;              /* Borrowed, like the next. */
    const json_t *read_paths; /* Host paths that it may read. */
    bool with_cache;          /* It may write the cache, and with that every session's packages. */
};

/* NULL if the disk has no room. It holds the session's volume until it is gone; end it with sandbox_destroy.
 */
struct sandbox *installer_create(struct sandbox *session, const struct installer_options *options,
                                 struct failure *failure);
/* Runs packages/install.py, adding to `job` (borrowed) where and how to put the files. */
struct process *installer_start(struct sandbox *installer, json_t *job, struct process_pipes *pipes,
                                process_exit_callback *exited, void *context, struct failure *failure);

/* The folder of uv's cache for the sandbox's environment. */
const char *sandbox_package_cache(const struct sandbox *sandbox);
/* The host's folder of the named pipes, `request` and `reply`, through which its `pip` command asks. */
const char *sandbox_pip_folder(const struct sandbox *sandbox);
/* Its files were changed from outside it, so the watchdog must measure them again. */
void sandbox_note_written(struct sandbox *sandbox);
uv_loop_t *sandbox_loop(const struct sandbox *sandbox);
const struct settings *sandbox_settings(const struct sandbox *sandbox);

#endif
