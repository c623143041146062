/* The request `usage_history`. */
#ifndef WORKER_SERVICE_USAGE_H
#define WORKER_SERVICE_USAGE_H

#include "worker/module.h"

extern const struct worker_module usage_module;

#endif
