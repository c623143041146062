/* How long a session is kept once it is paused or lost. */
#ifndef WORKER_SESSION_KEEPING_H
#define WORKER_SESSION_KEEPING_H

#include <stdbool.h>

struct session;

bool keeping_is_snapshot(const struct session *session);
double keeping_ttl_s(const struct session *session);

#endif
