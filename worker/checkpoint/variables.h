/*
 * How the variables' bytes pass between a step and the kernel, which is not trusted. It blocks. The other end
 * is worker/kernel/checkpoint/pieces.py.
 */
#ifndef WORKER_CHECKPOINT_VARIABLES_H
#define WORKER_CHECKPOINT_VARIABLES_H

#include "worker/checkpoint/part.h"
#include "worker/checkpoint/steps.h"
#include "worker/checkpoint/writer.h"

/* Format 1: the kernel sends all its bytes. */
int variables_receive_whole(struct step *step, struct part *part);
/* Format 2: the kernel is told which pieces are stored, and sends only the digests of those. */
int variables_receive_pieces(struct step *step, struct writer *writer);
/* False if the kernel will take no more; if it has stopped reading, its reply says why. */
bool variables_feed(struct step *step, const void *data, size_t size);
void variables_close(struct step *step);

#endif
