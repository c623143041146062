/*
 * Tells at once that nothing has been written in a set of folders. Each has a one-shot inotify watch, so a
 * flood of writes costs one event, and nobody needs to be reading.
 */
#ifndef WORKER_FILES_FOLDER_WATCH_H
#define WORKER_FILES_FOLDER_WATCH_H

#include <stdbool.h>
#include <uv.h>

struct folder_watch;

/* Whether the worker has as many as it may. */
bool folder_watches_at_limit(void);
/* On the loop. NULL at that limit, or Linux gives no more. */
struct folder_watch *folder_watch_new(uv_loop_t *loop);
/* On the loop. Accepts NULL. */
void folder_watch_free(struct folder_watch *watch);

/* Forgets what has happened so far. Add every folder again afterwards. Both calls block. */
void folder_watch_reset(struct folder_watch *watch);
/* Watches the member `name` of `folder`. False past the bound on folders, or if Linux gives no more. */
bool folder_watch_add(struct folder_watch *watch, int folder, const char *name);

bool folder_watch_saw_write(const struct folder_watch *watch);

#endif
