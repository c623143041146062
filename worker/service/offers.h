/* What a worker tells the cluster about itself, so that a session is placed only where it can run. */
#ifndef WORKER_SERVICE_OFFERS_H
#define WORKER_SERVICE_OFFERS_H

#include "worker/worker.h"

/* {sandbox, python, offers}, owned by the caller. common/bus/lua/placement.lua matches sessions with it. */
json_t *offers_describe(const struct worker *worker);

#endif
