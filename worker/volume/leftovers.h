/* What an earlier run of the worker left in its state folder. All of this blocks. */
#ifndef WORKER_VOLUME_LEFTOVERS_H
#define WORKER_VOLUME_LEFTOVERS_H

#include "worker/volume/volume.h"

/* Kills the processes of its sandboxes that outlived it, and waits for their end. `root` is the launcher's.
 */
void leftovers_end_processes(const char *root);

/* Calls `visit` with the name of each member of `folder`. */
void leftovers_each(const char *folder, void (*visit)(void *context, const char *name), void *context);

/*
 * For a volume that no session can be found for: moves its home folder to `unclaimed/ID`, beside
 * `roots->homes`, where it stays until a person deletes it. False if it has files, and they could not be
 * moved.
 */
bool leftovers_set_aside(const struct volume_roots *roots, const char *id, const char *why);

/*
 * Leaves in `roots->homes` only the volumes whose records name a session, or have a later format. One whose
 * record names none is removed, and one that has no record is set aside.
 */
void leftovers_tidy(const struct volume_roots *roots);
/* Removes the packages that belong to no volume. */
void leftovers_tidy_packages(const struct volume_roots *roots);

#endif
