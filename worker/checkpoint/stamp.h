/* A file's stamp as a key for the inventory. */
#ifndef WORKER_CHECKPOINT_STAMP_H
#define WORKER_CHECKPOINT_STAMP_H

#include "worker/checkpoint/piece.h"
#include "worker/volume/stamp.h"

struct digest stamp_of(const struct stat *status);

#endif
