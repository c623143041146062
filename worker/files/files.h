/*
 * A session's working folder or a workspace, as requests see it: the `file_*` rows of the request table.
 * Every path is opened beneath the folder, so no link leads out of it, and the disk work runs in libuv's
 * pool.
 */
#ifndef WORKER_FILES_FILES_H
#define WORKER_FILES_FILES_H

#include "worker/module.h"

extern const struct worker_module files_module;

#endif
