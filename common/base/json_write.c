/* Writes JSON. jansson's own writer decodes every character, and would hold the loop for 15 ms a megabyte. */
#include <string.h>

#include "kernelgate/json.h"
#include "kernelgate/text.h"

enum {
    BLOCK_BYTES = 4096,
    LONGEST_STEP_BYTES = 8
};

/* Whether none of eight bytes is a quote, a backslash or a control. */
static bool is_plain_word(const char *at)
{
    const uint64_t ones = UINT64_MAX / 255;
    uint64_t word;
    memcpy(&word, at, sizeof word);
    uint64_t borrows = (word - ones * ' ') | ((word ^ ones * '"') - ones) | ((word ^ ones * '\\') - ones);
    return (borrows & ~word & ones * 0x80) == 0;
}

static size_t escape(unsigned char byte, char *out)
{
    static const char short_forms[] = {['\t'] = 't', ['\n'] = 'n', ['\r'] = 'r', ['"'] = '"', ['\\'] = '\\'};
    out[0] = '\\';
    out[1] = short_forms[byte];
    if (out[1] != 0)
        return 2;
    memcpy(out + 1, (char[]){'u', '0', '0', (char)('0' + (byte >> 4)), "0123456789abcdef"[byte & 15]}, 5);
    return 6;
}

static bool append_escaped(struct buffer *out, const char *data, size_t size)
{
    char block[BLOCK_BYTES];
    size_t used = 0;
    for (size_t at = 0, plain_tried_until = 0; at < size;) {
        if (used > sizeof block - LONGEST_STEP_BYTES) {
            if (!buffer_append(out, block, used))
                return false;
            used = 0;
        }
        if (at >= plain_tried_until && size - at >= sizeof(uint64_t)) {
            if (is_plain_word(data + at)) {
                memcpy(block + used, data + at, sizeof(uint64_t));
                used += sizeof(uint64_t);
                at += sizeof(uint64_t);
                continue;
            }
            plain_tried_until = at + sizeof(uint64_t);
        }
        unsigned char byte = data[at++];
        if (byte >= ' ' && byte != '"' && byte != '\\')
            block[used++] = (char)byte;
        else
            used += escape(byte, block + used);
    }
    return buffer_append(out, block, used);
}

bool json_append_string(struct buffer *out, const char *data, size_t size)
{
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
    const char *separator = "", *key;
    json_t *value;
    if (!buffer_append_text(out, "{"))
        return false;
    json_object_foreach(object, key, value)
    {
        if (!buffer_append_text(out, separator) || !json_append_string(out, key, strlen(key)) ||
            !buffer_append_text(out, ":") || !append_value(out, value))
            return false;
        separator = ",";
    }
    return buffer_append_text(out, "}");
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
    if (json_is_object(value))
        return append_object(out, value);
    if (json_is_array(value))
        return append_array(out, value);
    char scalar[32];
    size_t size = json_dumpb(value, scalar, sizeof scalar, JSON_ENCODE_ANY);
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

char *json_to_text(const json_t *value)
{
    struct buffer text = {0};
    if (value != NULL)
        json_append(&text, value);
    return buffer_take(&text);
}
