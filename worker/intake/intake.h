/*
 * Takes calls from the cluster's queue of programs, a little ahead of need so that no core waits for Redis,
 * and shares the runner's cores among their users.
 */
#ifndef WORKER_INTAKE_INTAKE_H
#define WORKER_INTAKE_INTAKE_H

#include "kernelgate/bus_worker.h"

struct intake;
struct launcher;
struct policy;

struct intake_parts {
    uv_loop_t *loop;
    const struct settings *settings;
    struct launcher *launcher; /* It must be ready. */
    struct policy *policy;
    struct bus_worker *bus;
    void (*on_empty)(void *context); /* While it drains, its last call has ended. */
    void *context;
};

struct intake *intake_start(const struct intake_parts *parts);
/* Only once it is empty, and before the bus closes. NULL is allowed. */
void intake_stop(struct intake *intake);

/* For the bus's on_tickets and on_program. */
void intake_look(struct intake *intake);
void intake_receive(struct intake *intake, const char *ticket, struct bus_request *request);

/* Takes no more, and hands back what has not started. What still runs after `timeout_ms` fails. */
void intake_drain(struct intake *intake, uint64_t timeout_ms);
/* NULL counts as empty. */
bool intake_is_empty(const struct intake *intake);

#endif
