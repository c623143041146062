/*
 * Uploads and downloads. A file's first bytes travel with the request or its reply, so a small one needs
 * nothing more. The rest ride a stream, whose result is the entry of an uploaded file.
 */
#ifndef WORKER_FILES_TRANSFERS_H
#define WORKER_FILES_TRANSFERS_H

#include "worker/files/job.h"
#include "worker/module.h"

extern const struct worker_module transfers_module;

/* The room for one more upload to the call's session or workspace. */
struct disk_budget transfers_budget(const struct call *call);

#endif
