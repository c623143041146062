#include "gateway/http/target.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "kernelgate/memory.h"
#include "kernelgate/text.h"

/* Each of a pattern's first segments adds two bits to its rank. */
enum {
    RANKED_SEGMENTS = 16,
    RANK_REST = 1,
    RANK_PARAMETER = 2,
    RANK_LITERAL = 3
};

static int hex_value(char digit)
{
    return isdigit((unsigned char)digit) ? digit - '0' : tolower((unsigned char)digit) - 'a' + 10;
}

/* NULL unless the result is UTF-8 without a NUL. As in browsers, a % that starts no escape is itself. */
static json_t *decode(const char *text, size_t size, bool plus_is_space)
{
    char *decoded = memory_new(size + 1);
    size_t length = 0;
    for (size_t i = 0; i < size; i++) {
        char next = text[i];
        if (next == '%' && i + 2 < size && isxdigit((unsigned char)text[i + 1]) &&
            isxdigit((unsigned char)text[i + 2])) {
            next = (char)(hex_value(text[i + 1]) * 16 + hex_value(text[i + 2]));
            i += 2;
        } else if (next == '+' && plus_is_space) {
            next = ' ';
        }
        decoded[length++] = next;
    }
    json_t *result = strlen(decoded) == length ? json_stringn(decoded, length) : NULL;
    free(decoded);
    return result;
}

static bool parse_segments(struct target *target)
{
    for (const char *at = target->path; *(at += strspn(at, "/")) != '\0';) {
        size_t length = strcspn(at, "/");
        if (json_array_append_new(target->segments, decode(at, length, false)) != 0)
            return false;
        at += length;
    }
    return true;
}

static bool parse_arguments(struct target *target)
{
    for (const char *at = target->query; *(at += strspn(at, "&")) != '\0';) {
        size_t length = strcspn(at, "&");
        size_t name_length = strcspn(at, "&=");
        size_t value_start = name_length < length ? name_length + 1 : length;
        json_t *name = decode(at, name_length, true);
        json_t *value = decode(at + value_start, length - value_start, true);
        int status = json_object_set_new(target->arguments, json_string_value(name), value);
        json_decref(name);
        if (status != 0)
            return false;
        at += length;
    }
    return true;
}

int target_parse(struct target *target, const char *text, const char *prefix, struct failure *failure)
{
    /* Proxies may send the whole URL. */
    if (strncasecmp(text, "http://", 7) == 0 || strncasecmp(text, "https://", 8) == 0) {
        text = strstr(text, "//") + 2;
        text += strcspn(text, "/?");
    }
    size_t prefix_length = strlen(prefix);
    if (strncmp(text, prefix, prefix_length) == 0 && strchr("/?", text[prefix_length]))
        text += prefix_length;

    size_t path_length = strcspn(text, "?");
    *target = (struct target){
        .path = path_length > 0 ? memory_copy(text, path_length) : text_copy("/"),
        .query = text_copy(text[path_length] == '?' ? text + path_length + 1 : ""),
        .segments = json_array(),
        .arguments = json_object(),
    };
    if (!parse_segments(target))
        return failure_set(failure, FAILURE_BAD_REQUEST, "The URL's path must be UTF-8 text without %%00.");
    if (!parse_arguments(target))
        return failure_set(failure, FAILURE_BAD_REQUEST, "The URL's query must be UTF-8 text without %%00.");
    return 0;
}

void target_free(struct target *target)
{
    free(target->path);
    free(target->query);
    json_decref(target->segments);
    json_decref(target->arguments);
    *target = (struct target){0};
}

static json_t *join_segments(const struct target *target, size_t first)
{
    struct buffer joined = {0};
    for (size_t i = first; i < json_array_size(target->segments); i++) {
        buffer_append_text(&joined, i > first ? "/" : "");
        buffer_append_text(&joined, json_string_value(json_array_get(target->segments, i)));
    }
    json_t *text = json_string(joined.size > 0 ? joined.data : "");
    buffer_free(&joined);
    return text;
}

static uint64_t rank_at(size_t index, uint64_t kind)
{
    return index < RANKED_SEGMENTS ? kind << (2 * (RANKED_SEGMENTS - index)) : 0;
}

uint64_t target_match(const struct target *target, const char *pattern, json_t *params)
{
    uint64_t rank = 0;
    size_t index = 0;
    for (const char *at = pattern; *(at += strspn(at, "/")) != '\0'; index++) {
        size_t length = strcspn(at, "/");
        json_t *segment = json_array_get(target->segments, index);
        if (at[0] == '{' && strcmp(at + strcspn(at, "./"), "...}") == 0) {
            if (params)
                json_object_setn_new(params, at + 1, length - strlen("{...}"), join_segments(target, index));
            return rank | rank_at(index, RANK_REST);
        }
        if (!segment)
            return 0;
        if (at[0] == '{') {
            if (params)
                json_object_setn(params, at + 1, length - strlen("{}"), segment);
            rank |= rank_at(index, RANK_PARAMETER);
        } else if (json_string_length(segment) == length &&
                   memcmp(json_string_value(segment), at, length) == 0) {
            rank |= rank_at(index, RANK_LITERAL);
        } else {
            return 0;
        }
        at += length;
    }
    /* A pattern that ends with the path ranks above one whose {rest...} would be empty. */
    return index == json_array_size(target->segments) ? rank | rank_at(index, RANK_LITERAL) | 1 : 0;
}
