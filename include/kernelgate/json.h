/* What jansson leaves to its users, or does too slowly for megabytes of output. */
#ifndef KERNELGATE_JSON_H
#define KERNELGATE_JSON_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "kernelgate/buffer.h"
#include "kernelgate/failure.h"

enum {
    JSON_MAX_DEPTH = 64
};

/* Parses a peer's text, allowing \u0000 in values. NULL with a `bad_request` that says where it broke. */
json_t *json_parse(const char *text, size_t size, struct failure *failure);
/*
 * Reads JSON that kernelgate wrote or checked, such as a stored event, many times faster. NULL if it is cut
 * or damaged. It is not for a peer's text: it lets some faults of form pass, and names none.
 */
json_t *json_load_stored(const char *text, size_t size);
/* The quote that ends the string whose text begins at `start`, or NULL. */
const char *json_closing_quote(const char *start, const char *end);
/* Appends compact JSON; false past the buffer's cap, or for NULL. */
bool json_append(struct buffer *out, const json_t *value);
/* Compact JSON to free(); empty for NULL. */
char *json_to_text(const json_t *value);
/* Appends any bytes as a quoted JSON string, repairing bad UTF-8. */
bool json_append_string(struct buffer *out, const char *data, size_t size);
/* A string value from any bytes, repairing bad UTF-8; never NULL. */
json_t *json_from_bytes(const char *data, size_t size);

/* Members of an object, which may be NULL. A missing or mistyped member gives NULL or the fallback. */
const char *json_get_text(const json_t *object, const char *key);
int64_t json_get_integer(const json_t *object, const char *key, int64_t fallback);
double json_get_number(const json_t *object, const char *key, double fallback);
bool json_get_flag(const json_t *object, const char *key, bool fallback);

bool json_array_has_text(const json_t *array, const char *text);

#endif
