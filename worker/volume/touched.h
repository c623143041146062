/* Tells whether anything in a folder has changed, by the times of change, which no program can set. */
#ifndef WORKER_VOLUME_TOUCHED_H
#define WORKER_VOLUME_TOUCHED_H

#include <stdbool.h>
#include <stdint.h>

/* The present, by the clock that stamps files. Whatever changes from now on is stamped with this or later. */
int64_t touched_now_ns(void);
/*
 * Whether anything beneath `path` was made, changed or removed at `since_ns` or later. With 0, whether it
 * holds anything. In doubt it is true. It blocks.
 */
bool touched_since(const char *path, int64_t since_ns);

#endif
