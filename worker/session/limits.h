/* The operator's defaults and ceilings, applied to the options of `create`. */
#ifndef KERNELGATE_SESSION_LIMITS_H
#define KERNELGATE_SESSION_LIMITS_H

#include "kernelgate/settings.h"

/* Refuses options that pass a ceiling. */
int limits_check(const struct settings *settings, const json_t *options, struct failure *failure);
/* A copy of `options` with `idle_timeout_s` and every member of `limits` set, and held to the ceilings. */
json_t *limits_apply(const struct settings *settings, json_t *options);

#endif
