/* The replies that the hub gives itself, to requests that leave a paused or lost session as it is. Pure. */
#ifndef GATEWAY_HUB_UNOWNED_H
#define GATEWAY_HUB_UNOWNED_H

#include "kernelgate/requests.h"

/* The fields of `ok`, owned by the caller, or NULL with a failure. `session` is as Redis describes it. */
json_t *unowned_reply(const struct request_type *type, json_t *request, json_t *session,
                      struct failure *failure);

#endif
