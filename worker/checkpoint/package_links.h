/*
 * A session can leave any link among its packages. A released worker's installer would follow it, with the
 * right to write every session's. So a link that may lead out is stored with a target that leads nowhere. A
 * released worker restores and saves it as it is, and a later one gives it its own target back.
 */
#ifndef WORKER_CHECKPOINT_PACKAGE_LINKS_H
#define WORKER_CHECKPOINT_PACKAGE_LINKS_H

#include <limits.h>

/* Changes `target` to what is stored. 0 or -ENAMETOOLONG. */
int package_link_disarm(char target[PATH_MAX]);
/* The target of a link that was stored as `stored`, of which it is a part. */
const char *package_link_target(const char *stored);

#endif
