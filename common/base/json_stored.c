/*
 * Reads back the JSON that kernelgate stored. jansson's reader makes several calls for each byte, and would
 * hold the loop for 25 ms a megabyte of output. tests/fuzz/fuzz_json.c holds this one to the same results.
 */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "kernelgate/json.h"
#include "kernelgate/text.h"

enum {
    /* What is stored may wrap what a peer sent. */
    MAX_DEPTH = 2 * JSON_MAX_DEPTH,
    NUMBER_SIZE = 64
};

struct reader {
    const char *at, *end;
    struct buffer unescaped;
};

static void skip_space(struct reader *reader)
{
    while (reader->at < reader->end && isspace((unsigned char)*reader->at))
        reader->at++;
}

static bool take(struct reader *reader, const char *word)
{
    size_t size = strlen(word);
    skip_space(reader);
    if ((size_t)(reader->end - reader->at) < size || memcmp(reader->at, word, size) != 0)
        return false;
    reader->at += size;
    return true;
}

/* The value of the \uXXXX at `at`, or -1. */
static long code_unit(const char *at, const char *end)
{
    char digits[5] = {0};
    if (end - at < 6 || at[0] != '\\' || at[1] != 'u')
        return -1;
    memcpy(digits, at + 2, 4);
    return strspn(digits, "0123456789abcdefABCDEF") == 4 ? strtol(digits, NULL, 16) : -1;
}

/* Writes the character of a \u escape, or of a pair of them, as UTF-8. Returns what follows, or NULL. */
static const char *unescape_character(const char *at, const char *end, char **out)
{
    long point = code_unit(at, end);
    if (point >= 0xD800 && point <= 0xDBFF) {
        long low = code_unit(at += 6, end);
        point = low >= 0xDC00 && low <= 0xDFFF ? 0x10000 + ((point - 0xD800) << 10) + (low - 0xDC00) : -1;
    }
    if (point < 0 || (point >= 0xDC00 && point <= 0xDFFF))
        return NULL;
    int tail = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *(*out)++ = (char)((unsigned char)"\x00\xC0\xE0\xF0"[tail] | point >> 6 * tail);
    while (tail-- > 0)
        *(*out)++ = (char)(0x80 | (point >> 6 * tail & 0x3F));
    return at + 6;
}

/* The text does not end in a lone backslash, and never grows. */
static bool unescape(struct buffer *buffer, const char *at, const char *end)
{
    static const char short_forms[256] = {['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
                                          ['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t'};
    buffer_truncate(buffer, 0);
    char *start = buffer_reserve(buffer, (size_t)(end - at)), *out = start;
    for (const char *backslash; (backslash = memchr(at, '\\', (size_t)(end - at))) != NULL;) {
        out = mempcpy(out, at, (size_t)(backslash - at));
        at = backslash + 2;
        if (short_forms[(unsigned char)backslash[1]] != 0)
            *out++ = short_forms[(unsigned char)backslash[1]];
        else if ((at = unescape_character(backslash, end, &out)) == NULL)
            return false;
    }
    out = mempcpy(out, at, (size_t)(end - at));
    buffer_commit(buffer, (size_t)(out - start));
    return true;
}

const char *json_closing_quote(const char *start, const char *end)
{
    for (const char *quote = start; (quote = memchr(quote, '"', (size_t)(end - quote))) != NULL; quote++) {
        const char *backslashes = quote;
        while (backslashes > start && backslashes[-1] == '\\')
            backslashes--;
        if ((quote - backslashes) % 2 == 0)
            return quote;
    }
    return NULL;
}

/* After the opening quote. */
static json_t *read_string(struct reader *reader)
{
    const char *start = reader->at, *end = json_closing_quote(start, reader->end);
    if (end == NULL)
        return NULL;
    reader->at = end + 1;
    if (memchr(start, '\\', (size_t)(end - start)) == NULL)
        return json_stringn_nocheck(start, (size_t)(end - start));
    if (!unescape(&reader->unescaped, start, end))
        return NULL;
    return json_stringn_nocheck(reader->unescaped.data, reader->unescaped.size);
}

static json_t *read_number(struct reader *reader)
{
    char text[NUMBER_SIZE], *end = NULL;
    size_t length = 0;
    bool whole = true;
    for (; reader->at < reader->end && length < sizeof text - 1; text[length++] = *reader->at++) {
        char next = *reader->at;
        if (next == '.' || next == 'e' || next == 'E')
            whole = false;
        else if (!isdigit((unsigned char)next) && next != '-' && next != '+')
            break;
    }
    text[length] = '\0';
    errno = 0;
    json_t *number = whole ? json_integer(strtoll(text, &end, 10)) : json_real(strtod(text, &end));
    if (length > 0 && *end == '\0' && !(whole && errno != 0))
        return number;
    json_decref(number);
    return NULL;
}

static json_t *read_value(struct reader *reader, int depth);

static bool read_item(struct reader *reader, int depth, json_t *collection)
{
    if (json_is_array(collection))
        return json_array_append_new(collection, read_value(reader, depth)) == 0;
    json_t *key = take(reader, "\"") ? read_string(reader) : NULL;
    bool read =
        key != NULL && take(reader, ":") &&
        json_object_set_new_nocheck(collection, json_string_value(key), read_value(reader, depth)) == 0;
    json_decref(key);
    return read;
}

/* After the opening bracket. Takes `collection`, and returns it filled. */
static json_t *read_items(struct reader *reader, int depth, json_t *collection, const char *closing)
{
    if (take(reader, closing))
        return collection;
    while (depth < MAX_DEPTH && read_item(reader, depth + 1, collection)) {
        if (take(reader, ","))
            continue;
        if (take(reader, closing))
            return collection;
        break;
    }
    json_decref(collection);
    return NULL;
}

static json_t *read_value(struct reader *reader, int depth)
{
    if (take(reader, "\""))
        return read_string(reader);
    if (take(reader, "{"))
        return read_items(reader, depth, json_object(), "}");
    if (take(reader, "["))
        return read_items(reader, depth, json_array(), "]");
    if (take(reader, "true"))
        return json_true();
    if (take(reader, "false"))
        return json_false();
    return take(reader, "null") ? json_null() : read_number(reader);
}

json_t *json_load_stored(const char *text, size_t size)
{
    if (size == 0 || !utf8_is_valid(text, size))
        return NULL;
    struct reader reader = {.at = text, .end = text + size};
    json_t *value = read_value(&reader, 0);
    buffer_free(&reader.unescaped);
    skip_space(&reader);
    if (reader.at == reader.end)
        return value;
    json_decref(value);
    return NULL;
}
