/* Programs, as doors see them: a call waits in the cluster's queue until a worker has a core for it. */
#ifndef GATEWAY_HUB_PROGRAMS_H
#define GATEWAY_HUB_PROGRAMS_H

#include <stdint.h>

#include "kernelgate/bus.h"

struct caller;
struct hub;
struct hub_program;

/* A call ends with exactly one of on_done and on_late, unless it is cancelled (see deferred.h). */
struct hub_program_handlers {
    /*
     * The result is {results: [{status, exit_code, stdout, stderr, usage, files}]}, one for each case. A
     * failure is never a verdict on the program: a worker's death, for one, is `unavailable`.
     */
    bus_callback *on_done;
    /* It had not started by its deadline, and never will. May be NULL for a call without a deadline. */
    void (*on_late)(void *context);
    /* Optional. Its first case has begun, so it can no longer be late. */
    void (*on_started)(void *context);
};

/*
 * Checks `request`, which has the fields of the request `run` and needs no `type`, and the caller's right to
 * it. It keeps references to the request's members, which must not change afterwards. `start_within_ms` is 0
 * for a call that may wait without limit.
 */
struct hub_program *hub_run_program(struct hub *hub, const struct caller *caller, json_t *request,
                                    uint64_t start_within_ms, const struct hub_program_handlers *handlers,
                                    void *context);
/* Takes it out of the queue, or ends what it runs. No handler follows. NULL is allowed. */
void hub_cancel_program(struct hub_program *program);

#endif
