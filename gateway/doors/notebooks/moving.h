/*
 * Moves notebooks from Redis to files, in the background. Each gets a folder, which also takes a copy of its
 * session's files. Until then it is served from Redis, and its record stays there afterwards.
 */
#ifndef GATEWAY_DOORS_NOTEBOOKS_MOVING_H
#define GATEWAY_DOORS_NOTEBOOKS_MOVING_H

#include "gateway/gateway.h"

struct mover;

/* NULL where notebooks stay in Redis, which all of these accept. It begins with the users who have sessions.
 */
struct mover *mover_new(struct gateway *gateway);
/* This user has a notebook that is still in Redis. */
void mover_add(struct mover *mover, const char *user);
void mover_stop(struct mover *mover);
/* After the loop has ended. */
void mover_free(struct mover *mover);

#endif
