/*
 * Acts on the watchdog's measurements. When a sandbox has passed a limit it is purged: its processes are
 * stopped and then killed, except for the points and sometimes the kernel.
 */
#ifndef WORKER_LAUNCHER_ENFORCE_H
#define WORKER_LAUNCHER_ENFORCE_H

#include "worker/launcher/inspection.h"

/* What was measured before or during a purge says nothing about now, and is not acted on. */
bool inspection_is_current(const struct inspection *inspection);
/* True if a limit was passed, which `failure` then names. The first covers processes too. */
bool enforce_memory_limit(const struct inspection *inspection, struct failure *failure);
bool enforce_disk_limit(const struct inspection *inspection, struct failure *failure);
bool enforce_quota(const struct inspection *inspection, struct failure *failure);
/* In points.c. It comes before enforce_memory_limit. */
void points_enforce(const struct inspection *inspection);
/* Reads the kernel's own memory, on the loop. */
void enforce_cell_memory(struct sandbox *sandbox);
/* Kills what the sandbox's kernel and commands started, and the commands. Their exits give `failure`. */
void sandbox_purge(struct sandbox *sandbox, const struct failure *failure, bool with_kernel);
/* Answers sandbox_check. */
void sandbox_finish_check(struct sandbox *sandbox, const struct failure *passed);

bool sandbox_is_in_cell(const struct sandbox *sandbox);

#endif
