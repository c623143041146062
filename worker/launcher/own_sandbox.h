/*
 * Sandboxes for the worker's own programs: installers, the package index and the model's client. None sees a
 * session's files, and one that runs nothing of a user's may be given the host's network and credentials.
 */
#ifndef WORKER_LAUNCHER_OWN_SANDBOX_H
#define WORKER_LAUNCHER_OWN_SANDBOX_H

#include "worker/launcher/launcher.h"

struct environment;

/* Copies to `env` the host's variables whose names match one of the patterns. */
void own_sandbox_inherit(json_t *env, const char *const *patterns, size_t count);
/* Whether `path`, which may be NULL, is absolute and could be granted. */
bool own_sandbox_can_read(const char *path);
/* A new object with the host's variables for proxies and certificates. */
json_t *own_sandbox_network_env(void);
/* A new array of the host paths that a program with those variables reads to find and trust a server. */
json_t *own_sandbox_network_paths(const json_t *env);

/* For the launcher: make one, grant it what it needs, and build it. `env` and `read_paths` are borrowed. */
struct sandbox *own_sandbox_new(struct environment *environment, const char *user, json_t *env,
                                struct failure *failure);
struct sandbox *own_sandbox_build(struct sandbox *sandbox, const json_t *read_paths);

/* A Python task that has the host's network and a socket to the worker; see worker/kernel/tasks.py. */
struct online_task {
    const char *kind;
    const char *user; /* Whose share of the CPUs it uses. */
    json_t *job;      /* Borrowed. It travels in memory, so it may hold credentials. */
    const char
        *folder; /* Or NULL. Names a folder that outlasts the worker, which the task gets as `folder`. */
};

/* Starts it in the default environment. Close the process, and then destroy `*sandbox`. NULL on failure. */
struct process *own_sandbox_start_online(struct launcher *launcher, const struct online_task *task,
                                         struct sandbox **sandbox, struct process_pipes *pipes,
                                         process_exit_callback *exited, void *context,
                                         struct failure *failure);

#endif
