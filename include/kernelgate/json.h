/* What jansson leaves to its users, or does too slowly for megabytes of output. */
#ifndef KERNELGATE_JSON_H
#define KERNELGATE_JSON_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "kernelgate/buffer.h"
#include "kernelgate/failure.h"
#include "kernelgate/json_scan.h"

/*
 * Reads a peer's text, allowing \u0000 in values. NULL with a `bad_request` that says where it broke.
 *
 * A built value can take 80 times the memory of its text, so only some thousands are built. A list or object
 * that does not fit is folded: it keeps its type, and json_append writes it out as it came, but its items
 * cannot be read. schema_check refuses one wherever the field is not `opaque`. The outermost is never
 * folded: it is refused as `too_large`.
 */
json_t *json_parse(const char *text, size_t size, struct failure *failure);
/* The same, but it builds everything. It is for commands and settings, never for a service's peers. */
json_t *json_parse_whole(const char *text, size_t size, struct failure *failure);
/*
 * Reads an event, request or reply that kernelgate wrote or checked. NULL if it is cut, or damaged anywhere
 * but deep in a large value, which is not checked again. Members that hold users' data, such as a display's
 * `data`, are built one level deep at most, and the rest folded.
 */
json_t *json_load_stored(const char *text, size_t size);
/* The same for records and listings, in which only prompts carry users' data of any size. */
json_t *json_load_records(const char *text, size_t size);

/* A folded list or object, from its checked text. */
json_t *json_fold(const char *text, size_t size);
/* For a folded list or object, a borrowed string of the text between its brackets; otherwise NULL. */
const json_t *json_folded_text(const json_t *value);
/* Whether the value, or any within it, is folded. jansson's own writers must not be given such a value. */
bool json_holds_folded(const json_t *value);
/* Sets the `too_large` for a folded value that had to be read. `name` is NULL for a whole message. */
int json_refuse_folded(const char *name, struct failure *failure);

/* Appends compact JSON; false past the buffer's cap, or for NULL. */
bool json_append(struct buffer *out, const json_t *value);
/* The same, with every character past ASCII as an escape. */
bool json_append_ascii(struct buffer *out, const json_t *value);
/* How many bytes json_append would add. */
size_t json_text_size(const json_t *value);
/* About the same, without writing anything. It stops counting soon after `enough`. */
size_t json_rough_size(const json_t *value, size_t enough);
/* Compact JSON to free(); empty for NULL. */
char *json_to_text(const json_t *value);
/* Appends any bytes as a quoted JSON string, repairing bad UTF-8. */
bool json_append_string(struct buffer *out, const char *data, size_t size);
/* A string value from any bytes, repairing bad UTF-8; never NULL. */
json_t *json_from_bytes(const char *data, size_t size);
/* A string value, as clock_format_iso writes it. */
json_t *json_from_time(int64_t unix_ms);

/* Members of an object, which may be NULL. A missing or mistyped member gives NULL or the fallback. */
const char *json_get_text(const json_t *object, const char *key);
int64_t json_get_integer(const json_t *object, const char *key, int64_t fallback);
double json_get_number(const json_t *object, const char *key, double fallback);
bool json_get_flag(const json_t *object, const char *key, bool fallback);

bool json_array_has_text(const json_t *array, const char *text);

#endif
