/*
 * One connection to Redis: hiredis formats and parses, and libuv carries the bytes. hiredis's own
 * asynchronous context would look up names on the loop, miss socket errors, and take quadratic time over a
 * large command. TLS is ours too, between the two, so it is the same with every version of hiredis.
 */
#ifndef COMMON_BUS_CONNECTION_H
#define COMMON_BUS_CONNECTION_H

#include <uv.h>

#include "common/bus/address.h"
#include "common/bus/command.h"
#include "common/bus/tls_files.h"

struct redis_connection;

struct redis_handlers {
    /* The connection is of no more use, and the owner must close it. Never called from inside a function
     * here. The message is a clause, and so is the hint, which is empty unless the cause suggests one. */
    void (*on_lost)(void *context, const struct failure *cause);
    /* Only for a connection that subscribes. */
    void (*on_message)(void *context, const char *channel, const char *data, size_t size);
};

/* Commands can be sent at once. It is lost if Redis owes a reply and is silent for `timeout_ms`. `tls` is
 * NULL for a plain connection. */
struct redis_connection *redis_connect(uv_loop_t *loop, const struct redis_endpoint *endpoint,
                                       const struct tls_files *tls, uint64_t timeout_ms,
                                       const struct redis_handlers *handlers, void *context);
/* Calls what still waits with NULL. A NULL connection is allowed. */
void redis_close(struct redis_connection *connection);

/* Empties `command`. `callback` may be NULL. */
void redis_send(struct redis_connection *connection, struct redis_command *command, redis_callback *callback,
                void *context);
/* Takes the result of redis_command_format. */
void redis_send_formatted(struct redis_connection *connection, char *bytes, size_t size,
                          redis_callback *callback, void *context);
/* How much has been sent and not answered. */
size_t redis_unanswered_bytes(const struct redis_connection *connection);

#endif
