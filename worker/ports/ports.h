/* Connections from gateways to servers that run in sessions. The worker knows nothing of HTTP. */
#ifndef WORKER_PORTS_PORTS_H
#define WORKER_PORTS_PORTS_H

#include "worker/module.h"

extern const struct worker_module ports_module;

#endif
