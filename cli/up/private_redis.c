#include "cli/up/private_redis.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/un.h>
#include <unistd.h>

#include "cli/host/program.h"
#include "cli/host/state.h"
#include "cli/up/append_file.h"
#include "kernelgate/bus.h"
#include "kernelgate/log.h"
#include "kernelgate/text.h"

char *private_redis_find(struct failure *failure)
{
    char *program = program_find("redis-server");
    if (!program)
        program = program_find("valkey-server");
    if (!program)
        failure_set(failure, FAILURE_UNAVAILABLE,
                    "There is no redis-server on PATH: install it (apt-get install redis-server), or name a "
                    "Redis with --redis.");
    return program;
}

static int place_socket(struct private_redis *redis, const struct identity *identity, struct failure *failure)
{
    redis->socket_path = text_format("%s/redis.sock", redis->folder);
    if (strlen(redis->socket_path) < sizeof((struct sockaddr_un *)0)->sun_path)
        return 0;
    redis->socket_folder = text_copy("/tmp/kernelgate-XXXXXX");
    if (!mkdtemp(redis->socket_folder))
        return failure_set(failure, FAILURE_UNAVAILABLE,
                           "Cannot make a folder in /tmp for Redis's socket: %s.", strerror(errno));
    free(redis->socket_path);
    redis->socket_path = text_format("%s/redis.sock", redis->socket_folder);
    return identity_make_folder(identity, redis->socket_folder, failure);
}

/*
 * The Redis of an `up` that was killed outlives it for a moment, still writing its file, and would remove our
 * socket as it ends. So each Redis inherits this lock, which is held until we and it have both exited.
 */
static int wait_for_earlier_redis(const struct settings *settings)
{
    int lock = state_lock(settings, "redis.lock", LOCK_EX | LOCK_NB);
    if (lock >= 0 || errno != EWOULDBLOCK)
        return lock;
    log_info("Waiting for the Redis of an earlier run to stop.");
    return state_lock(settings, "redis.lock", LOCK_EX);
}

int private_redis_prepare(struct private_redis *redis, struct child *child, struct settings *settings,
                          const struct identity *identity, struct failure *failure)
{
    redis->folder = state_path(settings, "redis");
    redis->log_path = state_path(settings, "redis/redis.log");
    if (!(redis->program = private_redis_find(failure)) ||
        identity_make_folder(identity, redis->folder, failure) != 0 ||
        place_socket(redis, identity, failure) != 0)
        return failure->code;
    int lock = wait_for_earlier_redis(settings);
    unlink(redis->log_path);
    append_file_mend(redis->folder);

    /* The name matters: Debian's redis-server is a link to a program that acts by what it is called. */
    const char *const argv[] = {
        redis->program,
        "--dir",
        redis->folder,
        "--logfile",
        redis->log_path,
        "--loglevel",
        "warning",
        "--port",
        "0",
        "--unixsocket",
        redis->socket_path,
        "--unixsocketperm",
        "600",
        "--save",
        "",
        "--appendonly",
        "yes",
        "--no-appendfsync-on-rewrite",
        "yes",
        "--repl-diskless-sync-delay",
        "0",
        NULL,
    };
    memcpy(redis->argv, argv, sizeof argv);
    *child = (struct child){"Redis", redis->program, redis->argv, child_environment(NULL, NULL),
                            lock,    identity,       SIGTERM};

    char *url = text_format("unix://%s", redis->socket_path);
    int rv = settings_set(settings, "redis.url", url, failure);
    free(url);
    return rv;
}

bool private_redis_is_ready(const struct private_redis *redis)
{
    char *answer = bus_ask_local(redis->socket_path, "PING");
    bool ready = answer != NULL;
    free(answer);
    return ready;
}

void private_redis_free(struct private_redis *redis)
{
    if (redis->socket_folder) {
        unlink(redis->socket_path);
        rmdir(redis->socket_folder);
    }
    free(redis->program);
    free(redis->folder);
    free(redis->log_path);
    free(redis->socket_path);
    free(redis->socket_folder);
}
