#include "kernelgate/json.h"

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
