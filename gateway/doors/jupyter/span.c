#include "gateway/doors/jupyter/span.h"

#include <string.h>

#include "kernelgate/json.h"

struct span span_of(const char *text)
{
    return (struct span){text, text ? strlen(text) : 0};
}

/* `at` is the opening quote. Gives what follows the closing one. */
static const char *skip_string(const char *at, const char *end)
{
    const char *quote = json_closing_quote(at + 1, end);
    return quote ? quote + 1 : end;
}

/* Gives the comma or bracket that ends the value. */
static const char *skip_value(const char *at, const char *end)
{
    for (int depth = 0; at < end;) {
        if (*at == '"') {
            at = skip_string(at, end);
            continue;
        }
        depth += (*at == '{' || *at == '[') - (*at == '}' || *at == ']');
        if (depth < 0 || (depth == 0 && *at == ','))
            break;
        at++;
    }
    return at;
}

void span_find_members(struct span object, const char *const *names, struct span *values)
{
    for (size_t i = 0; names[i]; i++)
        values[i] = (struct span){0};
    const char *end = object.data + object.size;
    for (const char *at = object.data; end - at > 1 && at[1] == '"';) {
        const char *name = at + 2, *colon = skip_string(at + 1, end);
        if (colon == end)
            return;
        at = skip_value(colon + 1, end);
        for (size_t i = 0; names[i]; i++)
            if (strlen(names[i]) == (size_t)(colon - 1 - name) &&
                memcmp(names[i], name, strlen(names[i])) == 0)
                values[i] = (struct span){colon + 1, at - colon - 1};
    }
}

void span_append_member(struct buffer *out, const char *name, struct span value)
{
    if (!value.data)
        return;
    buffer_printf(out, "%s\"%s\":", out->data[out->size - 1] == '{' ? "" : ",", name);
    buffer_append(out, value.data, value.size);
}

json_t *span_parse(struct span value)
{
    return json_load_stored(value.data, value.size);
}
