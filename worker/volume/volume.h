/*
 * A volume is a session's files: its home folder and its installed packages. It has a life of its own, so it
 * can outlive any one sandbox.
 *
 * Volumes are counted. A session holds its volume for as long as it wants the files, and a child session
 * holds its parent's. A sandbox or an installer that is given one holds it until its last process has died,
 * so that nothing writes to a folder that is being removed. The last release removes the folders,
 * unless they are kept.
 *
 * Open, hold and release on the loop's thread. A holder may ask for the paths and the size on any thread.
 */
#ifndef WORKER_VOLUME_VOLUME_H
#define WORKER_VOLUME_VOLUME_H

#include <stdbool.h>
#include <stdint.h>
#include <uv.h>

struct volume;

/* Where volumes are kept. Both folders exist. */
struct volume_roots {
    const char *homes;    /* Holds ID/home/. */
    const char *packages; /* Holds ID/. It is apart, because installers may see it but no home folder. */
    const char *shelf;    /* Holds snapshots, and is made when it is first needed; see shelf.h. */
    const char *keeper;   /* The program that mounts layers, or NULL if sandboxes could not see them. */
};

enum volume_part {
    VOLUME_HOME,
    VOLUME_PACKAGES,
    VOLUME_PARTS,
};

/* A new, empty volume, which the caller holds. NULL with errno if its folders cannot be made. */
struct volume *volume_open(uv_loop_t *loop, const struct volume_roots *roots);
/*
 * The same, but its home is `home`, an existing folder that is someone else's: nothing in it is ever removed,
 * measured or set aside here. Only the packages are the volume's own.
 */
struct volume *volume_open_outside(uv_loop_t *loop, const struct volume_roots *roots, const char *home);
/* One that an earlier worker left, and that is kept. `outside` is its outside home, or NULL. */
struct volume *volume_reopen(uv_loop_t *loop, const struct volume_roots *roots, const char *id,
                             const char *outside);
bool volume_is_outside(const struct volume *volume);
/* For a kept one that nothing is using: its outside home may lie elsewhere by now. */
void volume_set_outside(struct volume *volume, const char *home);
/* Returns `volume`. */
struct volume *volume_hold(struct volume *volume);
/* Accepts NULL. After the last release the folders are removed in the background, which the loop waits for.
 */
void volume_release(struct volume *volume);
/* Whether the last release is to leave the folders on disk. */
void volume_keep(struct volume *volume, bool is_kept);
/* If so, no process is left in it but those of that holder. */
bool volume_has_one_holder(const struct volume *volume);

/* How many bytes its snapshots may hold together. It is 0 until this is called. */
void volume_allow_snapshots(struct volume *volume, int64_t bytes);
/* Whether files that it shared with a snapshot could not be brought back when it was reopened. */
bool volume_is_incomplete(const struct volume *volume);

/* Its name in both roots. */
const char *volume_id(const struct volume *volume);
/* Paths for this process. Untrusted code may be changing the home folder, so reach into it through beneath.h.
 */
const char *volume_home(const struct volume *volume);
/* What a checkpoint saves and restores: the same, or an empty folder if the home is an outside one. */
const char *volume_own_home(const struct volume *volume);
/* Untrusted code may be changing this one too. */
const char *volume_packages(const struct volume *volume);

/* The bytes on disk in its own folders, or -1 if folders are nested too deep to measure. It blocks. */
int64_t volume_measure(const struct volume *volume);

#endif
