/*
 * The `watch_*` requests, which tell a client what has changed in a folder. A watcher compares scans, so it
 * works on a shared file system too. It scans at each read, after each change by a request, and between those
 * for as long as the session's processes run. What comes and goes between two scans is not seen.
 */
#ifndef WORKER_FILES_WATCHERS_H
#define WORKER_FILES_WATCHERS_H

#include "worker/module.h"

extern const struct worker_module watchers_module;

/* A request has changed the session's files. Accepts NULL. */
void watchers_note_change(struct session *session);

#endif
