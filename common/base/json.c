#include "kernelgate/json.h"

#include <stdio.h>
#include <string.h>

#include "kernelgate/text.h"

static bool is_too_deep(const char *text, size_t size)
{
    int depth = 0;
    bool in_string = false;
    for (size_t at = 0; at < size; at++) {
        char byte = text[at];
        if (byte == '"')
            in_string = !in_string;
        else if (in_string)
            at += byte == '\\';
        else if (byte == ']' || byte == '}')
            depth -= depth > 0;
        else if ((byte == '[' || byte == '{') && ++depth > JSON_MAX_DEPTH)
            return true;
    }
    return false;
}

json_t *json_parse(const char *text, size_t size, struct failure *failure)
{
    if (is_too_deep(text, size)) {
        failure_set(failure, FAILURE_BAD_REQUEST, "The JSON is nested more than %d levels deep.",
                    JSON_MAX_DEPTH);
        return NULL;
    }
    json_error_t error;
    json_t *value = json_loadb(size > 0 ? text : "", size, JSON_ALLOW_NUL | JSON_DECODE_ANY, &error);
    if (value == NULL) {
        /* jansson quotes the text near the fault, which may be part of a secret. */
        const char *quote = strstr(error.text, " near '");
        int length = quote != NULL ? (int)(quote - error.text) : (int)strlen(error.text);
        failure_set(failure, FAILURE_BAD_REQUEST, "This is not valid JSON: %.*s (line %d, column %d).",
                    length, error.text, error.line, error.column);
    }
    return value;
}

static bool append_escaped(struct buffer *out, const char *data, size_t size)
{
    static const char short_forms[] = {['\t'] = 't', ['\n'] = 'n', ['\r'] = 'r', ['"'] = '"', ['\\'] = '\\'};
    char block[4096];
    size_t used = 0;
    for (size_t at = 0; at < size; at++) {
        if (used > sizeof block - 8) {
            if (!buffer_append(out, block, used))
                return false;
            used = 0;
        }
        unsigned char byte = data[at];
        if (byte >= ' ' && byte != '"' && byte != '\\') {
            block[used++] = (char)byte;
        } else if (short_forms[byte] != 0) {
            block[used++] = '\\';
            block[used++] = short_forms[byte];
        } else {
            used += snprintf(block + used, 7, "\\u%04x", byte);
        }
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

static int append_piece(const char *piece, size_t size, void *out)
{
    return buffer_append(out, piece, size) ? 0 : -1;
}

bool json_append(struct buffer *out, const json_t *value)
{
    size_t start = out->size;
    if (json_dump_callback(value, append_piece, out, JSON_COMPACT | JSON_ENCODE_ANY) == 0)
        return true;
    buffer_truncate(out, start);
    return false;
}

json_t *json_from_bytes(const char *data, size_t size)
{
    if (utf8_is_valid(data, size))
        return json_stringn_nocheck(size > 0 ? data : "", size);
    struct buffer repaired = {0};
    utf8_append_repaired(&repaired, data, size);
    json_t *value = json_stringn_nocheck(repaired.data, repaired.size);
    buffer_free(&repaired);
    return value;
}

const char *json_get_text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

int64_t json_get_integer(const json_t *object, const char *key, int64_t fallback)
{
    const json_t *member = json_object_get(object, key);
    return json_is_integer(member) ? json_integer_value(member) : fallback;
}

double json_get_number(const json_t *object, const char *key, double fallback)
{
    const json_t *member = json_object_get(object, key);
    return json_is_number(member) ? json_number_value(member) : fallback;
}

bool json_get_flag(const json_t *object, const char *key, bool fallback)
{
    const json_t *member = json_object_get(object, key);
    return json_is_boolean(member) ? json_is_true(member) : fallback;
}

bool json_array_has_text(const json_t *array, const char *text)
{
    for (size_t i = 0; i < json_array_size(array); i++) {
        if (text_equal(json_string_value(json_array_get(array, i)), text))
            return true;
    }
    return false;
}
