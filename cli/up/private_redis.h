/* The Redis that `up` runs: on a Unix socket in a private folder, with the append-only file on. */
#ifndef CLI_UP_PRIVATE_REDIS_H
#define CLI_UP_PRIVATE_REDIS_H

#include "cli/up/child.h"

struct private_redis {
    char *program;
    char *folder;
    char *log_path;
    char *socket_path;
    char *socket_folder; /* Only where the state folder's path is too long for a socket. */
    const char *argv[24];
    bool memory_only; /* Its disk is full; see redis_disk.h. */
};

/* The path of redis-server or valkey-server, to free(), or NULL. */
char *private_redis_find(struct failure *failure);

/* Mends its file if that is torn, fills in `child`, and points `redis.url` at the socket. */
int private_redis_prepare(struct private_redis *redis, struct child *child, struct settings *settings,
                          const struct identity *identity, struct failure *failure);

/* Whether it has loaded its data and answers. */
bool private_redis_is_ready(const struct private_redis *redis);

void private_redis_free(struct private_redis *redis);

#endif
