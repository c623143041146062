/* Has each session that is live now saved once in the background, and says what those saves lack. */
#ifndef WORKER_SESSION_SAVE_ROUND_H
#define WORKER_SESSION_SAVE_ROUND_H

#include "worker/worker.h"

struct save_round;

struct save_round *save_round_new(struct worker *worker);
/* Call it often. NULL until the round is over; then a new report, as in worker/service/archiving.h. */
json_t *save_round_step(struct save_round *round);
/* Accepts NULL. Saves that were asked for go on. */
void save_round_free(struct save_round *round);

#endif
