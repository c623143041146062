/* Host folders that a session asks for, checked against the operator's list. */
#ifndef WORKER_SANDBOX_MOUNTS_H
#define WORKER_SANDBOX_MOUNTS_H

#include "kernelgate/failure.h"
#include "worker/sandbox/confinement.h"

struct mount_rules {
    const json_t *allowed;      /* sandbox.mounts */
    const json_t *shared;       /* Paths that a mount may not hide. */
    const char *state_dir;      /* Resolved. No mount may overlap it. */
    const json_t *secret_files; /* No mount may hold one. */
    bool shared_home;           /* Another session's code is already running in the home folder. */
    bool outside_home;          /* It is a workspace. */
};

/* Whether, in this home folder, a link or a file lies on the way to where one of `mounts` goes. */
bool mounts_meet_link(const json_t *mounts, const char *home);

/* Adds each of `mounts`, as in `create`, to the confinement. */
int mounts_grant(struct confinement *confinement, const json_t *mounts, const struct mount_rules *rules,
                 struct failure *failure);

/* A descriptor for bubblewrap to mount, or -1 with errno. It fails if a link has been put on the way. */
int mounts_open_source(const char *resolved);

/* The folders that `allowed` names, as written and as resolved. The caller owns the array. */
json_t *mounts_list_allowed(const json_t *allowed, bool for_writing);

/* Absolute, with no `.`, `..` or empty part. */
bool path_is_plain(const char *path);
/* Whether a folder at `inner` would hide, or lie in, something that every sandbox has. */
bool path_is_reserved(const char *inner, const json_t *shared);

#endif
