/* A walk for folders that may be too large to walk whole, which looks at the likeliest places first. */
#ifndef WORKER_FILES_LEVELS_H
#define WORKER_FILES_LEVELS_H

#include "worker/volume/beneath.h"

/*
 * As beneath_walk, but level by level, except that a folder whose members have changed since `since_ns` comes
 * next. `visit` must end it before the folders that wait take too much memory. It blocks.
 */
int walk_by_levels(int root, int64_t since_ns, int (*visit)(void *context, const struct walk_entry *entry),
                   void *context);

#endif
