/*
 * Stops all of a sandbox's processes with signals, and lets them go on later.
 *
 * Code cannot refuse SIGSTOP, but it can have Linux send it SIGCONT afterwards, from a timer for instance. So
 * a frozen sandbox is watched, and its owner is told if anything in it runs.
 */
#ifndef WORKER_LAUNCHER_FREEZER_H
#define WORKER_LAUNCHER_FREEZER_H

#include "worker/launcher/launcher.h"

/*
 * Calls `report` with true once all has stopped. It calls it with false, then or at any later time, if
 * something will not stay stopped: destroy the sandbox. Thawing or destroying it ends the reports.
 */
void sandbox_freeze(struct sandbox *sandbox, void (*report)(void *context, bool stopped), void *context);
/* The processes go on in a moment, and can be written to at once. */
void sandbox_thaw(struct sandbox *sandbox);

struct room {
    int64_t memory_bytes, disk_bytes;
};

/* Roughly what ending a frozen sandbox would free. */
struct room sandbox_frozen_room(const struct sandbox *sandbox);
/* How much frozen sandboxes should give up before live ones come to want it. Neither is positive if none. */
struct room launcher_wanted_room(const struct launcher *launcher);

#endif
