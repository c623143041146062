/* What users' code has left running in a sandbox. */
#ifndef WORKER_LAUNCHER_STRAYS_H
#define WORKER_LAUNCHER_STRAYS_H

#include "worker/launcher/launcher.h"

/* The names of its processes, without the kernel and the forks of it, in a new array. It reads /proc. */
json_t *sandbox_list_programs(struct sandbox *sandbox);

/* True, once, after they were killed between cells for a limit, while the kernel was spared. */
bool sandbox_take_idle_purge(struct sandbox *sandbox, struct failure *cause);

#endif
