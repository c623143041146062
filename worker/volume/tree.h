/* Measuring and removing folders that users' code has filled, whatever their permissions. Both block. */
#ifndef WORKER_VOLUME_TREE_H
#define WORKER_VOLUME_TREE_H

#include <stdint.h>

/* The bytes on disk beneath `path`: 0 if it is missing, and -1 if folders are nested too deep to measure. */
int64_t tree_measure(const char *path);
/* Removes `path` at any depth. It logs what it cannot remove. */
void tree_remove(const char *path);

#endif
