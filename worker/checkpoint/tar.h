/*
 * A folder as a pax archive, for format 1. libarchive does the format; the disk is reached through beneath.h,
 * since a session's processes may be changing the folder meanwhile. `failure` is the part's own. Both calls
 * block.
 */
#ifndef WORKER_CHECKPOINT_TAR_H
#define WORKER_CHECKPOINT_TAR_H

#include "worker/checkpoint/part.h"

/* Keeps files, folders, links of both kinds, holes, permissions, times and files' metadata; leaves out pipes
 * and sockets. */
int tar_pack(const char *folder, bool is_packages, struct part *part, struct failure *failure);
/* After a failure the folder holds every file that was read whole, and no other. */
int tar_unpack(const char *folder, bool is_packages, struct part *part, struct failure *failure);

#endif
