/*
 * Starting the processes of `up` for a moment, for `doctor`. Each call blocks, changes `settings`, and holds
 * a lock until the process ends.
 */
#ifndef CLI_DOCTOR_TRIAL_H
#define CLI_DOCTOR_TRIAL_H

#include "cli/host/identity.h"

/* Has the private Redis load its real files, and stops it again. */
int trial_redis(struct settings *settings, const struct identity *identity, struct failure *failure);

/*
 * Starts a whole `up` and runs a cell in it. It has an empty state folder, Redis and store and a port of its
 * own, so it touches no real session. `python.path` must be set.
 */
int trial_cell(struct settings *settings, struct failure *failure);

#endif
