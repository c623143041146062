/* Carries bytes both ways between a stream and a connected socket, until the socket or the stream ends. */
#ifndef WORKER_PORTS_RELAY_H
#define WORKER_PORTS_RELAY_H

#include "worker/module.h"

struct relay;

/*
 * Takes `fd`, sends the call's payload there, and ends the call by accepting its stream. `on_ended` is called
 * once, on a later turn, unless the relay is closed first. The relay is gone by then.
 */
struct relay *relay_start(uv_loop_t *loop, struct call *call, int fd, void (*on_ended)(void *context),
                          void *context);
/* The stream's other end gets `failure`. */
void relay_close(struct relay *relay, const struct failure *failure);

#endif
