/*
 * Tells at once that nothing has been written in a set of folders. Each has a one-shot inotify watch, so a
 * flood of writes costs one event, and nobody needs to be reading.
 */
#ifndef WORKER_FILES_TRIPWIRE_H
#define WORKER_FILES_TRIPWIRE_H

#include <stdbool.h>
#include <uv.h>

struct tripwire;

/* Whether the worker has its share of them. */
bool tripwires_are_taken(void);
/* On the loop. NULL if they are taken, or Linux gives no more. */
struct tripwire *tripwire_new(uv_loop_t *loop);
/* On the loop. Accepts NULL. */
void tripwire_free(struct tripwire *tripwire);

/* Forgets what has happened so far. Cover every folder again afterwards. Both calls block. */
void tripwire_reset(struct tripwire *tripwire);
/* Watches the member `name` of `folder`. False past the bound on folders, or if Linux gives no more. */
bool tripwire_cover(struct tripwire *tripwire, int folder, const char *name);

bool tripwire_is_tripped(const struct tripwire *tripwire);

#endif
