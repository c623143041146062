/*
 * A live copy's volume can be layered on snapshots of its original's. Its own folder on disk then holds only
 * what it has changed, and an overlay shows the whole. That is mounted over the folder in the volume's view:
 * a mount namespace that holds no process, and that the worker reaches through descriptors.
 *
 * All of this blocks, but for the first two.
 */
#ifndef WORKER_VOLUME_LAYERS_H
#define WORKER_VOLUME_LAYERS_H

#include "worker/volume/beneath.h"
#include "worker/volume/volume.h"

/* The mount namespace, borrowed; or -1 if the volume has no layers. */
int volume_view(const struct volume *volume);
/* Where a folder is inside that, or else on the host: what to mount for a sandbox, and to tell a person. */
const char *volume_place(const struct volume *volume, enum volume_part part);

/* For a volume that an earlier worker left: mounts its layers again, or failing that merges them. */
void layers_reopen(struct volume *volume);
/* Unmounts them. Unless the volume is kept, it lets go of its snapshots. */
void layers_close(struct volume *volume);
/* Puts those snapshots on disk. 0 or a negated errno. */
int layers_sync(const struct volume *volume);

/* For the folder of a volume that is not open. A copied state folder may have lost its hard links. */
void layers_hold_again(const char *shelf, const char *folder);
/* Copies in what `place` still lacks of its snapshot, and so makes it a plain folder. 0 or a negated errno.
 */
int layers_merge(const char *shelf, const char *folder, enum volume_part part, const char *place);

/* Whether the file that the volume shows at `path` is its snapshot's. */
bool layers_is_from_base(const struct volume *volume, enum volume_part part, const char *path);
/* If so, gives it a further name. */
bool layers_link_from_base(const struct volume *volume, enum volume_part part, const char *path, int to,
                           const char *name);
/* Otherwise this opens it, to read, with no overlay in between. A negated errno on failure. */
int layers_open_own(const struct volume *volume, enum volume_part part, const struct walk_entry *file);

/* renameat, but it moves a folder member by member where an overlay refuses to rename it. 0 or a negated
 * errno. */
int layers_rename(int from, const char *name, int to, const char *new_name);

#endif
