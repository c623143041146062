#include "kernelgate/json.h"

#include "kernelgate/clock.h"
#include "kernelgate/text.h"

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

json_t *json_from_time(int64_t unix_ms)
{
    char text[CLOCK_ISO_SIZE];
    clock_format_iso(unix_ms, text);
    return json_string(text);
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
