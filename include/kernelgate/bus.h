/*
 * A process's connections to Redis, which come back by themselves. Gateways use them through bus_gateway.h,
 * workers through bus_worker.h, and both through records.h and journal.h.
 *
 * Each call calls back exactly once unless it is cancelled, and never before it has returned. Its handle is
 * dead once the callback begins, and there is none if the callback is NULL. While Redis is away the failure
 * is `unavailable`. Calls reach Redis in the order in which they were made.
 */
#ifndef KERNELGATE_BUS_H
#define KERNELGATE_BUS_H

#include <jansson.h>
#include <stdbool.h>
#include <uv.h>

#include "kernelgate/failure.h"
#include "kernelgate/settings.h"

enum {
    BUS_MAX_PAYLOAD_BYTES = 1 << 20, /* The most that a request or reply can carry beside its JSON. */
    BUS_INCARNATION_SIZE = 33,
};

struct bus;
struct bus_call;

/* Exactly one of `result` and `failure` is set. Both are borrowed; `result` may be changed or kept by incref.
 */
typedef void bus_callback(void *context, json_t *result, const struct failure *failure);

/* For a subscription. `data` is NULL once messages are sure to arrive, and again after each reconnection. */
typedef void bus_message_callback(void *context, const char *data, size_t size);

struct bus_report {
    char server[512];  /* Such as "Redis 7.0.15 at host:6379". */
    char warning[256]; /* What is wrong with its memory settings, or "". */
    bool knows_policy; /* False if we may not read those. */
};

/*
 * Blocks for up to `redis.timeout_s` to see that Redis answers, accepts us and holds our format. On success,
 * it fills in `report`, unless that is NULL. The failure is
 * `unavailable` where trying later may help and `bad_request` where the settings must change; its message
 * says what to do.
 */
int bus_check(const struct settings *settings, struct bus_report *report, struct failure *failure);

/* The file that holds the private key for `rediss://`. Borrowed, or NULL. */
const char *bus_key_file(const struct settings *settings);

/* Blocks for the text of one command's answer, to free(). NULL for an error, or if it takes over a second. */
char *bus_ask_local(const char *socket_path, const char *command);

/*
 * For a Redis whose data has come back from an archive, and that nothing else uses yet. Ends every worker's
 * run, pauses its sessions, and gives each session its whole time again. Blocks for a new {sessions, lost,
 * checkpoints: [{id, until}]}, or NULL.
 */
json_t *bus_revive(const char *socket_path, const struct settings *settings, struct failure *failure);

/* Runs bus_check, and gives NULL if that fails. Borrows `settings` until it is closed. */
struct bus *bus_open(uv_loop_t *loop, const struct settings *settings, struct failure *failure);
/* Fails the calls that still wait, and frees the bus as the loop runs on. */
void bus_close(struct bus *bus);
bool bus_is_up(const struct bus *bus);

/* The callback will not be called. What was asked may still happen. NULL is allowed. */
void bus_cancel(struct bus_call *call);

/* A setting in seconds, as milliseconds. */
int64_t bus_setting_ms(const struct settings *settings, const char *name);

#endif
