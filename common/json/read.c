/*
 * Builds values from JSON, within an allowance of memory, and folds what does not fit. jansson's own reader
 * has no such bound, and takes 25 ms a megabyte. tests/fuzz/fuzz_json.c holds this one to the same results.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "kernelgate/json.h"
#include "kernelgate/text.h"

enum {
    /* A peer's message may take the least, and more with its size. The most bounds the time taken too. */
    LEAST_ALLOWANCE = 760000,
    ALLOWANCE_PER_BYTE = 4,
    MOST_ALLOWANCE = 1600000,
    /* The services look this deep into objects: as far as a tool's arguments in a batch of MCP calls. */
    PEER_OPEN_DEPTH = 4,
    FOLDED_WEIGHT = JSON_ARRAY_WEIGHT + JSON_OBJECT_WEIGHT + JSON_KEY_WEIGHT + JSON_STRING_WEIGHT,
    /* Enough for the media types of a display, and for the options of a prompt. */
    FEW_ITEMS = 12000,
    MANY_ITEMS = 200000,
    SHORT_KEY_BYTES = 31,
    STRETCH_BYTES = 32
};
#define UNLIMITED SIZE_MAX

/* A member of stored JSON that holds users' data. */
struct carried {
    const char *name;
    size_t allowance;
};

static const struct carried in_messages[] = {{"data", FEW_ITEMS},
                                             {"metadata"},
                                             {"content"},
                                             {"comm"},
                                             {"arguments"},
                                             {"variables"},
                                             {"value", MANY_ITEMS},
                                             {"default", MANY_ITEMS},
                                             {"user_expressions", MANY_ITEMS},
                                             {0}};
static const struct carried in_records[] = {{"arguments"}, {"default", MANY_ITEMS}, {0}};
static const struct carried nowhere[] = {{0}};

struct reader {
    struct json_scanner scanner;
    int max_depth;
    int open_depth; /* Objects less deep than this are built as far as they fit, not all or nothing. */
    const struct carried *carried;
    bool is_in_carried;
    size_t spent; /* The weight of what has been built, even if it was then given up. */
    struct buffer unescaped;
};

/* Writes the character of a \u escape, or of a pair of them, as UTF-8. Returns what follows. */
static const char *unescape_character(const char *at, const char *end, char **out)
{
    long point = json_code_unit(at, end);
    if (point < 0) /* Stored text is not all checked, and may be damaged. */
        return at + 2;
    long low = point >= 0xD800 && point <= 0xDBFF ? json_code_unit(at + 6, end) : -1;
    bool is_pair = low >= 0xDC00 && low <= 0xDFFF;
    if (is_pair)
        point = 0x10000 + ((point - 0xD800) << 10) + (low - 0xDC00);
    else if (point >= 0xD800 && point <= 0xDFFF)
        point = 0xFFFD;
    *out += utf8_put((unsigned)point, *out);
    return at + (is_pair ? 12 : 6);
}

/* Unescapes as far as about `stop`, and returns where it ended. Only a \u takes a branch. */
static const char *unescape_stretch(const char *at, const char *stop, const char *end, char **out)
{
    /* What turns the letter after a backslash into its character. */
    static const unsigned char changes[256] = {
        ['b'] = 'b' ^ '\b', ['f'] = 'f' ^ '\f', ['n'] = 'n' ^ '\n', ['r'] = 'r' ^ '\r', ['t'] = 't' ^ '\t'};
    char *to = *out;
    unsigned escaped = 0; /* All ones after a backslash. */
    while (at < stop) {
        unsigned byte = (unsigned char)*at++;
        if ((byte & escaped) == 'u') {
            at = unescape_character(at - 2, end, &to);
            escaped = 0;
            continue;
        }
        *to = (char)(byte ^ (changes[byte] & escaped));
        escaped = -(unsigned)(byte == '\\') & ~escaped;
        to += 1 + (int)escaped;
    }
    *out = to;
    return escaped ? at - 1 : at;
}

/* The text never grows. */
static void unescape(struct buffer *buffer, const char *at, const char *end)
{
    buffer_truncate(buffer, 0);
    char *start = buffer_reserve(buffer, (size_t)(end - at)), *out = start;
    while (at < end) {
        const char *backslash = memchr(at, '\\', (size_t)(end - at));
        out = mempcpy(out, at, (size_t)((backslash ? backslash : end) - at));
        if (!backslash)
            break;
        at = unescape_stretch(backslash, backslash + MIN(end - backslash, STRETCH_BYTES), end, &out);
    }
    buffer_commit(buffer, (size_t)(out - start));
}

/* The string that the scanner has just passed, from its opening quote. */
static json_t *make_string(struct reader *reader, const char *quote)
{
    const char *start = quote + 1, *end = reader->scanner.at - 1;
    if (!memchr(start, '\\', (size_t)(end - start)))
        return json_stringn_nocheck(start, (size_t)(end - start));
    unescape(&reader->unescaped, start, end);
    return json_stringn_nocheck(reader->unescaped.data, reader->unescaped.size);
}

static json_t *make_scalar(struct reader *reader, const char *start)
{
    if (*start == '"')
        return make_string(reader, start);
    if (*start == 'n')
        return json_null();
    if (*start == 't' || *start == 'f')
        return json_boolean(*start == 't');
    char text[JSON_MAX_NUMBER_LENGTH + 1];
    *(char *)mempcpy(text, start, (size_t)(reader->scanner.at - start)) = '\0';
    return !strpbrk(text, ".eE") ? json_integer(strtoll(text, NULL, 10)) : json_real(strtod(text, NULL));
}

static bool expect(struct reader *reader, char mark)
{
    struct json_scanner *scanner = &reader->scanner;
    if (json_scan_mark(scanner, mark))
        return true;
    scanner->fault = scanner->at == scanner->end ? JSON_FAULT_END : JSON_FAULT_SEPARATOR;
    return false;
}

/* A `limit` is the most that `reader->spent` may become. */
static json_t *read_value(struct reader *reader, int depth, size_t limit);
static json_t *read_items(struct reader *reader, int depth, size_t limit);

static bool is_next(struct reader *reader, char mark)
{
    json_scan_space(&reader->scanner);
    return reader->scanner.at < reader->scanner.end && *reader->scanner.at == mark;
}

/* An item leaves a share of what remains, so that one huge member cannot crowd out those that follow it. */
static size_t limit_for_item(const struct reader *reader, size_t limit)
{
    if (limit == UNLIMITED)
        return limit;
    return reader->is_in_carried || reader->spent >= limit ? 0 : limit - (limit - reader->spent) / 8;
}

static json_t *read_member(struct reader *reader, const char *name, int depth, size_t limit)
{
    bool is_collection = is_next(reader, '{') || is_next(reader, '[');
    const struct carried *carried = is_collection && !reader->is_in_carried ? reader->carried : nowhere;
    while (carried->name && strcmp(carried->name, name) != 0)
        carried++;
    if (!carried->name)
        return read_value(reader, depth, limit_for_item(reader, limit));
    reader->is_in_carried = true;
    json_t *value = carried->allowance > 0 ? read_items(reader, depth, reader->spent + carried->allowance)
                                           : read_value(reader, depth, 0);
    reader->is_in_carried = false;
    return value;
}

static bool read_item(struct reader *reader, int depth, size_t limit, json_t *collection)
{
    if (json_is_array(collection))
        return json_array_append_new(collection, read_value(reader, depth, limit_for_item(reader, limit))) ==
               0;
    json_scan_space(&reader->scanner);
    const char *quote = reader->scanner.at;
    if (!json_scan_key(&reader->scanner))
        return false;
    reader->spent += JSON_KEY_WEIGHT;
    /* Most keys are short and have no escape, and need no allocation. */
    char copy[SHORT_KEY_BYTES + 1];
    size_t size = (size_t)(reader->scanner.at - quote) - 2;
    json_t *key = size > SHORT_KEY_BYTES || memchr(quote + 1, '\\', size) ? make_string(reader, quote) : NULL;
    if (!key)
        *(char *)mempcpy(copy, quote + 1, MIN(size, SHORT_KEY_BYTES)) = '\0';
    const char *name = key ? json_string_value(key) : copy;
    bool read = expect(reader, ':') &&
                json_object_set_new_nocheck(collection, name, read_member(reader, name, depth, limit)) == 0;
    json_decref(key);
    return read;
}

static json_t *fold(struct reader *reader, const char *start)
{
    reader->spent += FOLDED_WEIGHT;
    return json_fold(start, (size_t)(reader->scanner.at - start));
}

/* From the opening bracket. Builds item after item, and folds the whole if they pass the limit. */
static json_t *read_items(struct reader *reader, int depth, size_t limit)
{
    struct json_scanner *scanner = &reader->scanner;
    if (depth >= reader->max_depth) {
        scanner->fault = JSON_FAULT_DEPTH;
        return NULL;
    }
    const char *start = scanner->at++;
    char closing = *start == '{' ? '}' : ']';
    json_t *collection = *start == '{' ? json_object() : json_array();
    reader->spent += *start == '{' ? JSON_OBJECT_WEIGHT : JSON_ARRAY_WEIGHT;
    if (json_scan_mark(scanner, closing))
        return collection;
    bool read = read_item(reader, depth + 1, limit, collection);
    while (read && json_scan_mark(scanner, ',')) {
        if (reader->spent > limit) {
            json_decref(collection);
            return json_scan_rest(scanner, closing, reader->max_depth - depth) ? fold(reader, start) : NULL;
        }
        read = read_item(reader, depth + 1, limit, collection);
    }
    if (read && expect(reader, closing))
        return collection;
    json_decref(collection);
    return NULL;
}

static json_t *read_value(struct reader *reader, int depth, size_t limit)
{
    struct json_scanner *scanner = &reader->scanner;
    bool is_object = is_next(reader, '{'), is_collection = is_object || is_next(reader, '[');
    bool is_opened = limit == UNLIMITED || depth == 0 || (is_object && depth < reader->open_depth);
    if (is_collection && is_opened)
        return read_items(reader, depth, limit);
    const char *start = scanner->at;
    scanner->weight = 0;
    if (!json_scan_value(scanner, reader->max_depth - depth))
        return NULL;
    if (!is_collection) {
        reader->spent += scanner->weight;
        return make_scalar(reader, start);
    }
    if (scanner->weight > FOLDED_WEIGHT && reader->spent + scanner->weight > limit)
        return fold(reader, start);
    scanner->at = start;
    return read_items(reader, depth, UNLIMITED);
}

static json_t *read_text(struct reader *reader, const char *text, size_t size, size_t limit)
{
    struct json_scanner *scanner = &reader->scanner;
    size_t valid = utf8_valid_length(text, size);
    scanner->at = valid < size ? text + valid : text;
    scanner->end = text + size;
    if (valid < size) {
        scanner->fault = JSON_FAULT_UTF8;
        return NULL;
    }
    json_t *value = read_value(reader, 0, limit);
    buffer_free(&reader->unescaped);
    if (!value || json_scan_end(scanner))
        return value;
    json_decref(value);
    return NULL;
}

static json_t *parse(const char *text, size_t size, size_t limit, struct failure *failure)
{
    struct reader reader = {.max_depth = JSON_MAX_DEPTH, .open_depth = PEER_OPEN_DEPTH, .carried = nowhere};
    text = size > 0 ? text : "";
    json_t *value = read_text(&reader, text, size, limit);
    if (!value)
        json_scan_explain(&reader.scanner, text, failure);
    if (!json_folded_text(value))
        return value;
    json_decref(value);
    json_refuse_folded(NULL, failure);
    return NULL;
}

json_t *json_parse(const char *text, size_t size, struct failure *failure)
{
    return parse(text, size, MIN(LEAST_ALLOWANCE + ALLOWANCE_PER_BYTE * size, MOST_ALLOWANCE), failure);
}

json_t *json_parse_whole(const char *text, size_t size, struct failure *failure)
{
    return parse(text, size, UNLIMITED, failure);
}

static json_t *load(const char *text, size_t size, const struct carried *carried)
{
    struct reader reader = {
        .scanner.is_stored = true, .max_depth = JSON_MAX_STORED_DEPTH, .carried = carried};
    return size > 0 ? read_text(&reader, text, size, UNLIMITED) : NULL;
}

json_t *json_load_stored(const char *text, size_t size)
{
    return load(text, size, in_messages);
}

json_t *json_load_records(const char *text, size_t size)
{
    return load(text, size, in_records);
}
