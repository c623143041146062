/* What each kind of prompt looks like, and which answers it takes. */
#ifndef KERNELGATE_QUESTION_H
#define KERNELGATE_QUESTION_H

#include <jansson.h>

#include "kernelgate/failure.h"

/* The members of an `ask_user` event for what a request or a kernel asked, with the kind filled in. */
json_t *question_make(json_t *asked, struct failure *failure);
/* `value` (NULL if none was given) as the asker gets it, owned by the caller; or NULL and a `bad_request`. */
json_t *question_check_answer(const json_t *question, json_t *value, struct failure *failure);

#endif
