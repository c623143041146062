/*
 * An answer may hold a number with more digits than jansson or JavaScript keeps. Its `value` then travels as
 * JSON text, in `value_json`, and only Python reads the digits.
 */
#ifndef KERNELGATE_LONG_NUMBERS_H
#define KERNELGATE_LONG_NUMBERS_H

#include <jansson.h>
#include <stdbool.h>

#include "kernelgate/failure.h"

enum {
    VALUE_JSON_MAX_BYTES = 100000
};

/* Whether this is a number, as JSON writes one, that a double may not hold exactly. */
bool long_number_is(const char *text);

/* As json_parse, but an integer past 64 bits becomes the nearest real. */
json_t *long_numbers_parse_rounded(const char *text, size_t size, struct failure *failure);

/*
 * For a message that json_parse refused: parses it with `value_json` in place of its `value`, which is a
 * member of the message itself, or else of an object called `holder`. NULL if it still cannot be parsed.
 */
json_t *long_numbers_parse_answer(const char *text, size_t size, const char *holder);

#endif
