/* What each kind of prompt looks like, and which answers it takes. */
#ifndef KERNELGATE_QUESTION_H
#define KERNELGATE_QUESTION_H

#include <jansson.h>

#include "kernelgate/failure.h"

/* The members of an `ask_user` event for what a request or a kernel asked, with the kind filled in. */
json_t *question_make(json_t *asked, struct failure *failure);
/* `value` (NULL if none was given) as the asker gets it, owned by the caller; or NULL and a `bad_request`. */
json_t *question_check_answer(const json_t *question, json_t *value, struct failure *failure);

/* An `answer`'s value, to release. NULL if it has none, or with a failure if its `value_json` is not JSON. */
json_t *question_given_value(const json_t *answer, struct failure *failure);
/* JSON text for a `value` that has, or would soon, lose digits; else NULL. `answer` may be NULL. */
json_t *question_exact_value(const json_t *question, const json_t *value, const json_t *answer);

#endif
