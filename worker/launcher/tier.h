/*
 * A tier is a kind of sandbox. All that differs between tiers is in this table, and the rest of the launcher
 * never asks which one it has. A worker uses one tier for all its sandboxes.
 */
#ifndef WORKER_LAUNCHER_TIER_H
#define WORKER_LAUNCHER_TIER_H

#include "worker/launcher/launcher.h"

struct environment;

struct tier {
    const char *name;
    bool confines;         /* Code reaches only the paths that it was granted. */
    bool has_network;      /* It can serve a session that asks for the network. */
    bool has_mounts;       /* It can show a host folder at another path, and read-only. */
    bool counts_processes; /* Linux counts each sandbox's processes apart, so RLIMIT_NPROC can be its own. */

    /* Optional. Whether the host has what these settings need of the tier. It blocks. */
    int (*check_host)(const struct settings *settings, struct failure *failure);
    /* Optional. Finds its program, and writes its files into the runtime folder. It blocks. False with errno.
     */
    bool (*prepare)(struct launcher *launcher);

    /* Reaching its files. Fills in a new sandbox's `inner`, and `tmp` if it can yet. False with errno. */
    bool (*lay_out)(struct sandbox *sandbox);
    /* The path that code inside must use for an absolute path that a request names. */
    json_t *(*resolve_path)(const struct sandbox *sandbox, const char *path);

    /* Building. It leads to sandbox_on_built or sandbox_on_broken, at once or later. */
    void (*build)(struct sandbox *sandbox);

    /*
     * Starting a process; both are optional. The first adds to the plan by which a fork of the template
     * enters a built sandbox, and may give a descriptor to send with it, which the caller closes. False with
     * errno.
     */
    bool (*plan_entry)(const struct sandbox *sandbox, json_t *plan, int *fd);
    /* Changes the variables that processes start with, before the session's own are added. */
    void (*adapt_env)(const struct sandbox *sandbox, json_t *env);

    /*
     * Programs. Adds to the plan of a slot's template its paths, and how its forks shut themselves in; see
     * worker/kernel/programs/template.py. `folder` is the slot's own. Returns the start of its command.
     */
    json_t *(*plan_programs)(const struct environment *environment, const char *folder, json_t *plan,
                             json_t *env);
};

extern const struct tier tier_bubblewrap, tier_landlock, tier_none;

#endif
