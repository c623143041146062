/* The requests that the hub answers itself, because their session is paused or lost and they need no kernel.
 */
#ifndef GATEWAY_HUB_UNOWNED_H
#define GATEWAY_HUB_UNOWNED_H

#include "kernelgate/failure.h"

/* A `create` request's options, owned by the caller. */
json_t *create_options(json_t *request);

/* The fields of `ok`, owned by the caller, or NULL with a failure. `session` is as Redis describes it. */
json_t *unowned_reply(json_t *request, json_t *session, struct failure *failure);

#endif
