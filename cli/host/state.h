/* The state folder. */
#ifndef CLI_HOST_STATE_H
#define CLI_HOST_STATE_H

#include "cli/host/identity.h"

/* Where it is or will be, to free(). */
char *state_folder(const struct settings *settings);

/* Makes the folder, and turns `state.dir` into its absolute path. */
int state_open(struct settings *settings, struct failure *failure);

/* The same for a command that will fill it: finds who the services run as, and lets that user in. */
int state_open_for_services(struct settings *settings, struct identity *identity, struct failure *failure);

/* Checks that the current user, who may no longer be the one that made it, can get to it. */
int state_check_reach(const struct settings *settings, struct failure *failure);

/* The path of an entry, to free(). */
char *state_path(const struct settings *settings, const char *name);

/* Opens or makes a lock file there. Returns the descriptor, or -1 with errno. */
int state_open_lock(const struct settings *settings, const char *name);

/* Applies flock(2)'s `operation` to a file there. Returns the descriptor that holds the lock, or -1 with
 * errno. */
int state_lock(const struct settings *settings, const char *name, int operation);

/* `restore` unpacks into this entry, and removes it as its last step. */
#define STATE_RESTORING "unfinished-restore"

/* Locks the folder itself, as `restore` does, and `backup` if no `up` runs. Returns as state_lock does. */
int state_lock_whole(const struct settings *settings, int operation);
/* Refuses a folder that a `restore` has left unfinished. */
int state_check_finished(const struct settings *settings, struct failure *failure);
/* For `up`: waits until that lock is free, and then makes the same check. */
int state_await_whole(const struct settings *settings, struct failure *failure);

/* Where `store.url` is unset, points it at a folder there. Makes a store's folder for `identity`. */
int state_prepare_store(struct settings *settings, const struct identity *identity, struct failure *failure);

#endif
