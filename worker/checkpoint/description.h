/* The JSON by which a checkpoint is known; see checkpoint.h. A kernel's reply is untrusted, or NULL. */
#ifndef WORKER_CHECKPOINT_DESCRIPTION_H
#define WORKER_CHECKPOINT_DESCRIPTION_H

#include "worker/checkpoint/steps.h"

/* `variables` is the kernel's reply, or the description whose variables were kept, or NULL for none. */
json_t *description_new(const struct step *save, const json_t *variables);
/* `conflict` for one that this version cannot read. */
int description_read_id(const json_t *description, struct checkpoint_id *id, struct failure *failure);
bool description_has_part(const json_t *description, const char *name);
/* What either one names as skipped, in a new array. */
json_t *description_skipped(const json_t *description, const json_t *reply);

#endif
