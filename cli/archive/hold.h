/*
 * Keeps a state folder fit to be copied. If its `up` runs, that has saved its live sessions, and deletes no
 * checkpoint until the release. Otherwise no `up` starts there until then.
 */
#ifndef CLI_ARCHIVE_HOLD_H
#define CLI_ARCHIVE_HOLD_H

#include "kernelgate/settings.h"

struct hold {
    json_t *notice; /* Of the running `up`, or NULL. */
    json_t *report; /* With a notice: its worker's, as in worker/service/archiving.h. */
    int worker, folder_lock, redis_lock, clients_lock;
};

/* Release it whether or not this succeeds. */
int hold_take(struct hold *hold, const struct settings *settings, struct failure *failure);
/* Writes what the running `up`'s own Redis holds at this moment into the empty file `fd`. */
int hold_dump_redis(const struct hold *hold, int fd, struct failure *failure);
/* Fails if the worker has ended meanwhile, since the next one holds nothing back. */
int hold_check(const struct hold *hold, struct failure *failure);
void hold_release(struct hold *hold);

#endif
