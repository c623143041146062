/*
 * Files that hold the worker's own keys. Sessions run as the worker's user, so a file's mode hides nothing
 * from them: it must lie in no folder that they are given.
 */
#ifndef WORKER_SANDBOX_SECRET_FILES_H
#define WORKER_SANDBOX_SECRET_FILES_H

#include <jansson.h>

/* The first of `paths` that is, once links are followed, `folder` or beneath it. Borrowed, or NULL. */
const char *secret_file_within(const json_t *paths, const char *folder);

#endif
