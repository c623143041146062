/* The head and the tail of a cell's output, for the user's history. */
#ifndef KERNELGATE_SESSION_EXCERPT_H
#define KERNELGATE_SESSION_EXCERPT_H

#include <jansson.h>

#include "kernelgate/buffer.h"

/* A zeroed one is empty. */
struct excerpt {
    struct buffer head, tail;
    bool cut;
};

void excerpt_add(struct excerpt *excerpt, const char *text, size_t size);
/* Adds the plain text of a `result` or an `error`, given as JSON without its braces. */
void excerpt_add_output(struct excerpt *excerpt, const char *members, size_t size);
/* A new string, without terminal escapes. */
json_t *excerpt_to_json(const struct excerpt *excerpt);
void excerpt_free(struct excerpt *excerpt);

#endif
