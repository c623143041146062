/* Whether a session has the options that a `create` asks for. Each option's row says how. Pure. */
#ifndef GATEWAY_HUB_MATCHING_H
#define GATEWAY_HUB_MATCHING_H

#include "kernelgate/requests.h"

/* `reply` is the worker's `ok`. */
int matching_check_owned(const struct request_type *type, const json_t *request, const json_t *reply,
                         struct failure *failure);
/* `session` is as Redis describes it. */
int matching_check_unowned(const struct request_type *type, const json_t *request, const json_t *session,
                           struct failure *failure);

#endif
