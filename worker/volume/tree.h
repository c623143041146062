/* Work on whole folders that users' code has filled, whatever their permissions. All of it blocks. */
#ifndef WORKER_VOLUME_TREE_H
#define WORKER_VOLUME_TREE_H

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

/* Opens a folder to read it, or gives -1 with errno. */
int tree_open(const char *path);
/* The bytes on disk beneath `path`: 0 if it is missing, and -1 if folders are nested too deep to measure. */
int64_t tree_measure(const char *path);
/* True if it is missing, too. */
bool tree_is_empty(const char *path);
/* Puts on disk whatever can be read and has changed `since`. 0 or a negated errno. */
int tree_sync(const char *path, time_t since);
/* Replaces each file that has other names by a copy of its own, on disk. 0 or a negated errno. */
int tree_unshare(const char *path);
/* Removes `path` at any depth. It logs what it cannot remove. */
void tree_remove(const char *path);

#endif
