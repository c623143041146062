/* What the hub and the worker's side use of the link: scripts, channels and Redis's clock. */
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
/* Both empty `command`. While Redis is away, a call waits for the next attempt to connect. */
void bus_call(struct bus *bus, struct redis_command *command, redis_callback *callback, void *context);
/* For a script that gives a JSON object or a refusal. */
void bus_query(struct bus *bus, struct redis_command *command, bus_callback *callback, void *context);
/* 0 for a good reply, or else `unavailable` with the cause. */
int bus_reply_failure(const redisReply *reply, struct failure *failure);

/* Waits a while for up to `count` entries after the id `after`. Only while the bus is up, and one at a time.
 */
void bus_read_inbox(struct bus *bus, const char *run, const char *after, size_t count,
                    redis_callback *callback, void *context);

/* The reply is XRANGE's: the log's entries from `first_seq` on, whose fields are t, x and j. */
void bus_read_log(struct bus *bus, const char *incarnation, int64_t first_seq, int64_t count,
                  redis_callback *callback, void *context);
/* One part of a large event: the reply is XRANGE's, and empty if the part is no longer kept. */
void bus_read_part(struct bus *bus, const char *incarnation, int64_t seq, int64_t number,
                   redis_callback *callback, void *context);

/* Called with NULL once messages are sure to arrive, and again after each reconnection. */
typedef void bus_message_callback(void *context, const char *data, size_t size);
/* One listener for each channel. */
void bus_subscribe(struct bus *bus, const char *kind, const char *name, bus_message_callback *callback,
                   void *context);
void bus_unsubscribe(struct bus *bus, const char *kind, const char *name);
void bus_publish(struct bus *bus, const char *kind, const char *name, const void *data, size_t size);

/* Deadlines are on Redis's clock, so that the hosts' own need not agree. */
int64_t bus_time_ms(const struct bus *bus);
/* A setting in seconds, as milliseconds. */
int64_t bus_setting_ms(const struct settings *settings, const char *name);

/* Audits the `lost` executions in the result of a script that ended a worker's run. */
void bus_audit_lost(struct bus *bus, const json_t *result);

#endif
