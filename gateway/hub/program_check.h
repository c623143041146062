/* Whether a caller may run a program, and whether it is well formed. */
#ifndef GATEWAY_HUB_PROGRAM_CHECK_H
#define GATEWAY_HUB_PROGRAM_CHECK_H

#include "gateway/auth/caller.h"

/* A copy of `request` with only the fields of `run`, owned by the caller. NULL with a failure. */
json_t *program_check(const struct caller *caller, json_t *request, struct failure *failure);

#endif
