/* What the gateway's and the worker's sides of the bus are built on: scripts, channels and Redis's clock. */
#ifndef COMMON_BUS_CALLS_H
#define COMMON_BUS_CALLS_H

#include "common/bus/command.h"
#include "kernelgate/bus.h"

/* The one owner of a bus. Any handler may be NULL. */
struct bus_observer {
    void (*on_up)(void *context);
    void (*on_down)(void *context);
    void (*on_freed)(void *context); /* After bus_close, once every callback has been called. */
    void *context;
    bool reads_inbox;
};

void bus_observe(struct bus *bus, struct bus_observer observer);

/* Starts a call of common/bus/scripts/NAME.lua; add its arguments in the order in which it takes them. */
struct redis_command bus_script(const struct bus *bus, const char *name);

/*
 * These three empty `command`, and follow bus.h. While Redis is away, a call waits for the next attempt to
 * connect. One that finds too much waiting gets the error BUSY in the next loop turn.
 */
struct bus_call *bus_call(struct bus *bus, struct redis_command *command, redis_callback *callback,
                          void *context);
/* For a script that gives a JSON object or a refusal. */
struct bus_call *bus_call_json(struct bus *bus, struct redis_command *command, bus_callback *callback,
                               void *context);
/* For a callback of any other type. `decode` casts it back to that, and calls it with what `reply` means. */
typedef void bus_any_callback(void);
typedef void bus_decoder(struct bus *bus, redisReply *reply, bus_any_callback *callback, void *context);
struct bus_call *bus_call_decoded(struct bus *bus, struct redis_command *command, bus_decoder *decode,
                                  bus_any_callback *callback, void *context);

/* 0 for a good reply, or else `unavailable` with the cause. */
int bus_reply_failure(const redisReply *reply, struct failure *failure);
/* A script's JSON object, owned by the caller. NULL, with a failure, for an error or the script's refusal. */
json_t *bus_reply_json(const redisReply *reply, struct failure *failure);

/* Waits a while for up to `count` entries after the id `after`. Only while the bus is up, and one at a time.
 */
void bus_read_inbox(struct bus *bus, const char *run, const char *after, size_t count,
                    redis_callback *callback, void *context);

/* One listener for each channel. */
void bus_subscribe(struct bus *bus, const char *kind, const char *name, bus_message_callback *callback,
                   void *context);
void bus_unsubscribe(struct bus *bus, const char *kind, const char *name);
void bus_publish(struct bus *bus, const char *kind, const char *name, const void *data, size_t size);

/* Deadlines are on Redis's clock, so that the hosts' own need not agree. */
int64_t bus_time_ms(const struct bus *bus);

/* As bus_call_json, for a script that may end a worker's run. It audits the `lost` executions in the result.
 */
struct bus_call *bus_call_auditing_lost(struct bus *bus, struct redis_command *command,
                                        bus_callback *callback, void *context);

#endif
