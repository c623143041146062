#include "kernelgate/json_span.h"

#include <string.h>

#include "kernelgate/json.h"

struct json_span json_span_of(const char *text)
{
    return (struct json_span){text, text ? strlen(text) : 0};
}

void json_span_find_members(struct json_span object, const char *const *names, struct json_span *values)
{
    for (size_t i = 0; names[i]; i++)
        values[i] = (struct json_span){0};
    struct json_scanner scanner = {object.data, object.data + object.size, .is_stored = true};
    for (char mark = '{'; json_scan_mark(&scanner, mark); mark = ',') {
        json_scan_space(&scanner);
        const char *quote = scanner.at;
        if (!json_scan_key(&scanner))
            return;
        size_t length = (size_t)(scanner.at - quote) - 2;
        json_scan_mark(&scanner, ':');
        json_scan_space(&scanner);
        const char *value = scanner.at;
        if (!json_scan_value(&scanner, JSON_MAX_STORED_DEPTH))
            return;
        for (size_t i = 0; names[i]; i++)
            if (strlen(names[i]) == length && memcmp(names[i], quote + 1, length) == 0)
                values[i] = (struct json_span){value, (size_t)(scanner.at - value)};
    }
}

void json_span_append_member(struct buffer *out, const char *name, struct json_span value)
{
    if (!value.data)
        return;
    buffer_printf(out, "%s\"%s\":", out->data[out->size - 1] == '{' ? "" : ",", name);
    buffer_append(out, value.data, value.size);
}

json_t *json_span_parse(struct json_span value)
{
    return json_load_stored(value.data, value.size);
}
