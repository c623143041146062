/*
 * A process's link to Redis, which reconnects by itself. Gateways use it through the hub, workers through
 * bus_worker.h, and both through records.h and journal.h.
 *
 * Every call that takes a callback calls it exactly once, and never before it has returned. While Redis is
 * away the failure is `unavailable`. Calls reach Redis in the order in which they were made.
 */
#ifndef KERNELGATE_BUS_H
#define KERNELGATE_BUS_H

#include <jansson.h>
#include <stdbool.h>
#include <uv.h>

#include "kernelgate/failure.h"
#include "kernelgate/settings.h"

/* The most that a request or reply can carry beside its JSON. */
enum {
    BUS_MAX_PAYLOAD_BYTES = 1 << 20
};

struct bus;

/* Exactly one of `result` and `failure` is set. Both are borrowed; `result` may be changed or kept by incref.
 */
typedef void bus_callback(void *context, json_t *result, const struct failure *failure);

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

/* Runs bus_check, and gives NULL if that fails. Borrows `settings` until it is closed. */
struct bus *bus_open(uv_loop_t *loop, const struct settings *settings, struct failure *failure);
/* Fails the calls that still wait, and frees the bus as the loop runs on. */
void bus_close(struct bus *bus);
bool bus_is_up(const struct bus *bus);

#endif
