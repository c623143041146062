#include "kernelgate/long_numbers.h"

#include <ctype.h>
#include <string.h>

#include "kernelgate/json.h"

enum {
    DOUBLE_DIGITS = 15,
    INTEGER_DIGITS = 18,
    MAX_MESSAGE_BYTES = 2 * VALUE_JSON_MAX_BYTES,
};

bool long_number_is(const char *text)
{
    size_t size = strlen(text);
    return size > DOUBLE_DIGITS && strspn(text, "0123456789+-.eE") == size;
}

static bool is_in_word(char byte)
{
    return isalnum((unsigned char)byte) || byte == '+' || byte == '-' || byte == '.';
}

/* A token is a string, a word such as a number, or any other single byte. */
static const char *token_end(const char *at, const char *end)
{
    if (*at == '"') {
        struct json_scanner scanner = {at, end};
        return json_scan_value(&scanner, 0) ? scanner.at : end;
    }
    if (!is_in_word(*at))
        return at + 1;
    while (at < end && is_in_word(*at))
        at++;
    return at;
}

static const char *skip_space(const char *at, const char *end)
{
    while (at < end && isspace((unsigned char)*at))
        at++;
    return at;
}

static int depth_change(char byte)
{
    return (byte == '{' || byte == '[') - (byte == '}' || byte == ']');
}

static const char *value_end(const char *at, const char *end)
{
    for (int depth = 0; at < end;) {
        depth += depth_change(*at);
        at = token_end(at, end);
        if (depth <= 0)
            break;
    }
    return at;
}

static bool is_long_integer(const char *at, const char *end)
{
    const char *digits = at + (*at == '-');
    for (at = digits; at < end; at++)
        if (!isdigit((unsigned char)*at))
            return false;
    return end - digits > INTEGER_DIGITS;
}

json_t *long_numbers_parse_rounded(const char *text, size_t size, struct failure *failure)
{
    json_t *value = json_parse(text, size, failure);
    if (value)
        return value;
    struct buffer rounded = {0};
    for (const char *at = text, *next; at < text + size; at = next) {
        next = token_end(at, text + size);
        buffer_append(&rounded, at, next - at);
        if (is_long_integer(at, next))
            buffer_append_text(&rounded, ".0");
    }
    value = json_parse(rounded.data, rounded.size, failure);
    buffer_free(&rounded);
    return value;
}

/* Where the member's value starts, if the token at `at` is the key `name`. Otherwise NULL. */
static const char *after_key(const char *at, const char *end, const char *name)
{
    const char *next = token_end(at, end), *colon = skip_space(next, end);
    size_t size = strlen(name);
    bool is_key = *at == '"' && (size_t)(next - at) == size + 2 && memcmp(at + 1, name, size) == 0 &&
                  colon < end && *colon == ':';
    return is_key ? skip_space(colon + 1, end) : NULL;
}

/* The key `name` among the members of the object at `at`, or NULL. */
static const char *find_own_key(const char *at, const char *end, const char *name)
{
    if (at == end || *at != '{')
        return NULL;
    for (at++; at < end && *at != '}'; at = value_end(at, end))
        if (after_key(at, end, name))
            return at;
    return NULL;
}

/* The value of the first member called `name`, at any depth. A tool call's arguments hold no answer. */
static const char *find_holder(const char *at, const char *end, const char *name)
{
    while (at < end && !after_key(at, end, name)) {
        const char *arguments = after_key(at, end, "arguments");
        at = arguments ? value_end(arguments, end) : token_end(at, end);
    }
    return at < end ? after_key(at, end, name) : end;
}

json_t *long_numbers_parse_answer(const char *text, size_t size, const char *holder)
{
    if (size == 0 || size > MAX_MESSAGE_BYTES)
        return NULL;
    const char *end = text + size;
    const char *key =
        find_own_key(holder ? find_holder(text, end, holder) : skip_space(text, end), end, "value");
    if (!key)
        return NULL;
    const char *value = after_key(key, end, "value"), *rest = value_end(value, end);
    struct buffer mended = {0};
    buffer_append(&mended, text, key - text);
    buffer_append_text(&mended, "\"value_json\":");
    json_append_string(&mended, value, rest - value);
    buffer_append(&mended, rest, end - rest);

    struct failure ignored;
    json_t *rounded = long_numbers_parse_rounded(value, rest - value, &ignored);
    json_t *message = rounded ? json_parse(mended.data, mended.size, &ignored) : NULL;
    json_decref(rounded);
    buffer_free(&mended);
    return message;
}
