/* The few things that jansson leaves to its users. */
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
/* Appends compact JSON; false past the buffer's cap. */
bool json_append(struct buffer *out, const json_t *value);
/* Appends any bytes as a quoted JSON string, repairing bad UTF-8. Far faster than jansson on long text. */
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
