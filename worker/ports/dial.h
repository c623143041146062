/* Connects to a port on a sandbox's loopback address, IPv4 first. It follows the completion rule. */
#ifndef WORKER_PORTS_DIAL_H
#define WORKER_PORTS_DIAL_H

#include "worker/launcher/launcher.h"

struct dial;

/* `fd` is non-blocking and the callee's to close, or -1 with `failure`. */
typedef void dial_callback(void *context, int fd, const struct failure *failure);

/* Cancel it before the sandbox is destroyed. */
struct dial *dial_start(uv_loop_t *loop, struct sandbox *sandbox, int port, dial_callback *callback,
                        void *context);
void dial_cancel(struct dial *dial);

#endif
