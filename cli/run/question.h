/* A prompt as a terminal shows it, and a typed line as its answer. */
#ifndef CLI_RUN_QUESTION_H
#define CLI_RUN_QUESTION_H

#include <jansson.h>

#include "kernelgate/buffer.h"

/* `prompt` is an ask_user event. */
void question_render(struct buffer *out, const json_t *prompt);

/* The value that `line` means. A line that means nothing for the kind stays text, for the worker to refuse.
 */
json_t *question_interpret(const json_t *prompt, const char *line, size_t size);

/* The members of an `answer` that give that value, with all its digits. */
json_t *question_answer(const json_t *prompt, const char *line, size_t size);

#endif
