/*
 * Keeps the private Redis taking writes on a full disk. It refuses them all while it cannot append to its
 * file, and then nobody could even ask for a file to be deleted.
 */
#ifndef CLI_UP_REDIS_DISK_H
#define CLI_UP_REDIS_DISK_H

#include "cli/up/private_redis.h"

/* Call it about once a second while Redis runs. It blocks for as long as Redis takes to answer. */
void redis_disk_tend(struct private_redis *redis);

#endif
