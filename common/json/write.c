/* Writes JSON. jansson's own writer decodes every character, and would hold the loop for 15 ms a megabyte. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

enum {
    BLOCK_BYTES = 4096,
    SHORT_TEXT_BYTES = 128,
    USUAL_VALUE_BYTES = 16,
    STEP_BYTES = sizeof(uint64_t),
    /* Each byte of a step becomes six at most, and the last is written as nine. */
    LONGEST_STEP_BYTES = 6 * STEP_BYTES + 3
};

static size_t escape_unit(unsigned unit, char *out)
{
    static const char digits[] = "0123456789abcdef";
    memcpy(out,
           (char[]){'\\', 'u', digits[unit >> 12], digits[unit >> 8 & 15], digits[unit >> 4 & 15],
                    digits[unit & 15]},
           6);
    return 6;
}

/* It takes no branch, since the processor cannot predict which bytes of a text need an escape. */
static inline size_t write_byte(unsigned char byte, char *out)
{
    /* What follows the backslash. */
    static const struct {
        char text[7];
        unsigned char size;
    } escapes[256] = {{"u0000", 5}, {"u0001", 5}, {"u0002", 5},      {"u0003", 5},      {"u0004", 5},
                      {"u0005", 5}, {"u0006", 5}, {"u0007", 5},      {"u0008", 5},      {"t", 1},
                      {"n", 1},     {"u000b", 5}, {"u000c", 5},      {"r", 1},          {"u000e", 5},
                      {"u000f", 5}, {"u0010", 5}, {"u0011", 5},      {"u0012", 5},      {"u0013", 5},
                      {"u0014", 5}, {"u0015", 5}, {"u0016", 5},      {"u0017", 5},      {"u0018", 5},
                      {"u0019", 5}, {"u001a", 5}, {"u001b", 5},      {"u001c", 5},      {"u001d", 5},
                      {"u001e", 5}, {"u001f", 5}, ['"'] = {"\"", 1}, ['\\'] = {"\\", 1}};
    size_t size = escapes[byte].size;
    out[0] = (char)(byte ^ ((byte ^ '\\') & -(size > 0)));
    memcpy(out + 1, &escapes[byte], sizeof *escapes);
    return 1 + size;
}

static bool append_escaped(struct buffer *out, const char *data, size_t size)
{
    char block[BLOCK_BYTES];
    size_t used = 0;
    for (size_t at = 0; at < size; at += STEP_BYTES) {
        if (used > sizeof block - LONGEST_STEP_BYTES) {
            if (!buffer_append(out, block, used))
                return false;
            used = 0;
        }
        if (size - at >= STEP_BYTES && json_plain_length(data + at, STEP_BYTES) == STEP_BYTES) {
            memcpy(block + used, data + at, STEP_BYTES);
            used += STEP_BYTES;
            continue;
        }
        for (size_t i = at; i < MIN(at + STEP_BYTES, size); i++)
            used += write_byte((unsigned char)data[i], block + used);
    }
    return buffer_append(out, block, used);
}

/* Most keys and values are such. */
static bool is_short_and_plain(const char *data, size_t size)
{
    return size <= SHORT_TEXT_BYTES && json_plain_length(data, size) == size &&
           utf8_ascii_length(data, size) == size;
}

bool json_append_string(struct buffer *out, const char *data, size_t size)
{
    char *room = size > 0 && is_short_and_plain(data, size) ? buffer_reserve(out, size + 2) : NULL;
    if (room) {
        room[0] = room[size + 1] = '"';
        memcpy(room + 1, data, size);
        buffer_commit(out, size + 2);
        return true;
    }
    struct buffer repaired = {0};
    if (!utf8_is_valid(data, size)) {
        utf8_append_repaired(&repaired, data, size);
        data = repaired.data;
        size = repaired.size;
    }
    size_t start = out->size;
    bool fits = buffer_append(out, "\"", 1) && append_escaped(out, data, size) && buffer_append(out, "\"", 1);
    if (!fits)
        buffer_truncate(out, start);
    buffer_free(&repaired);
    return fits;
}

static bool append_value(struct buffer *out, json_t *value);

static bool append_object(struct buffer *out, json_t *object)
{
    void *member = json_object_iter(object);
    if (!buffer_append(out, "{", 1))
        return false;
    while (member) {
        const char *key = json_object_iter_key(member);
        if (!json_append_string(out, key, strlen(key)) || !buffer_append(out, ":", 1) ||
            !append_value(out, json_object_iter_value(member)))
            return false;
        member = json_object_iter_next(object, member);
        if (member && !buffer_append(out, ",", 1))
            return false;
    }
    return buffer_append(out, "}", 1);
}

static bool append_array(struct buffer *out, json_t *array)
{
    if (!buffer_append_text(out, "["))
        return false;
    for (size_t i = 0; i < json_array_size(array); i++) {
        if ((i > 0 && !buffer_append_text(out, ",")) || !append_value(out, json_array_get(array, i)))
            return false;
    }
    return buffer_append_text(out, "]");
}

static bool append_value(struct buffer *out, json_t *value)
{
    if (json_is_string(value))
        return json_append_string(out, json_string_value(value), json_string_length(value));
    const json_t *folded = json_folded_text(value);
    if (folded)
        return buffer_append_text(out, json_is_object(value) ? "{" : "[") &&
               buffer_append(out, json_string_value(folded), json_string_length(folded)) &&
               buffer_append_text(out, json_is_object(value) ? "}" : "]");
    if (json_is_object(value))
        return append_object(out, value);
    if (json_is_array(value))
        return append_array(out, value);
    if (json_is_boolean(value))
        return buffer_append_text(out, json_is_true(value) ? "true" : "false");
    char scalar[32];
    size_t size = json_is_integer(value)
                      ? (size_t)(text_put_decimal(scalar, json_integer_value(value)) - scalar)
                      : json_dumpb(value, scalar, sizeof scalar, JSON_ENCODE_ANY);
    return size > 0 && size <= sizeof scalar && buffer_append(out, scalar, size);
}

bool json_append(struct buffer *out, const json_t *value)
{
    size_t start = out->size;
    if (append_value(out, (json_t *)value))
        return true;
    buffer_truncate(out, start);
    return false;
}

static size_t escape_character(unsigned point, char *out)
{
    if (point < 0x10000)
        return escape_unit(point, out);
    return escape_unit(0xD800 + ((point - 0x10000) >> 10), out) +
           escape_unit(0xDC00 + (point & 0x3FF), out + 6);
}

bool json_append_ascii(struct buffer *out, const json_t *value)
{
    size_t start = out->size;
    if (!json_append(out, value))
        return false;
    size_t first = start + utf8_ascii_length(out->data + start, out->size - start), size = out->size - first;
    if (size == 0)
        return true;
    char *rest = memory_copy(out->data + first, size);
    buffer_truncate(out, first);
    /* Two bytes become six at most, and four twelve. */
    char *room = buffer_reserve(out, 3 * size), *to = room;
    const char *at = rest, *end = at + size;
    while (room && at < end) {
        if ((unsigned char)*at < 0x80)
            *to++ = *at++;
        else
            to += escape_character(utf8_take(&at), to);
    }
    free(rest);
    if (room)
        buffer_commit(out, (size_t)(to - room));
    else
        buffer_truncate(out, start);
    return room != NULL;
}

size_t json_text_size(const json_t *value)
{
    struct buffer text = {0};
    size_t size = json_append(&text, value) ? text.size : 0;
    buffer_free(&text);
    return size;
}

size_t json_rough_size(const json_t *value, size_t enough)
{
    size_t size = USUAL_VALUE_BYTES + json_string_length(value);
    for (size_t i = 0; i < json_array_size(value) && size < enough; i++)
        size += json_rough_size(json_array_get(value, i), enough - size);
    for (void *member = json_object_iter((json_t *)value); member && size < enough;
         member = json_object_iter_next((json_t *)value, member))
        size += json_rough_size(json_object_iter_value(member), enough - size);
    return size;
}

char *json_to_text(const json_t *value)
{
    struct buffer text = {0};
    if (value)
        json_append(&text, value);
    return buffer_take(&text);
}
