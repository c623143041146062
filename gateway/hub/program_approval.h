/* Has a person approve a program. Prompts belong to sessions, so one is made to hold this one, and then
 * closed. */
#ifndef GATEWAY_HUB_PROGRAM_APPROVAL_H
#define GATEWAY_HUB_PROGRAM_APPROVAL_H

#include "gateway/hub/hub.h"

struct program_approval;

/* `refusal` is NULL after a yes. */
typedef void program_approval_callback(void *context, const struct failure *refusal);

/* Follows the completion rule in deferred.h: NULL with a failure, if the program is too large to show. */
struct program_approval *program_approval_ask(struct hub *hub, const struct caller *caller,
                                              const json_t *program, program_approval_callback *callback,
                                              void *context, struct failure *failure);
/* Withdraws the prompt. */
void program_approval_cancel(struct program_approval *approval);

#endif
