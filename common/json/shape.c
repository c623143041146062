#include "kernelgate/json_shape.h"

#include <string.h>

#include "kernelgate/json_scan.h"
#include "kernelgate/text.h"

enum {
    /* Doors put what they pass on inside objects of their own, and clients accept JSON_MAX_DEPTH. */
    MAX_MEMBER_DEPTH = JSON_MAX_DEPTH - 5
};

static bool take(struct json_scanner *scanner, const char *word)
{
    size_t size = strlen(word);
    if ((size_t)(scanner->end - scanner->at) < size || memcmp(scanner->at, word, size) != 0)
        return false;
    scanner->at += size;
    return true;
}

static bool take_value(struct json_scanner *scanner, char first)
{
    return scanner->at < scanner->end && *scanner->at == first && json_scan_value(scanner, MAX_MEMBER_DEPTH);
}

static bool take_strings(struct json_scanner *scanner, size_t most)
{
    if (!take(scanner, "["))
        return false;
    if (take(scanner, "]"))
        return true;
    do {
        if (most-- == 0 || !take_value(scanner, '"'))
            return false;
    } while (take(scanner, ","));
    return take(scanner, "]");
}

static bool take_typed(struct json_scanner *scanner, const struct shape_member *member)
{
    switch (member->type) {
    case SHAPE_OBJECT:
        return take_value(scanner, '{');
    case SHAPE_STRING:
        return take_value(scanner, '"');
    case SHAPE_STRINGS:
        return take_strings(scanner, member->max_items);
    case SHAPE_FLAG:
        return take(scanner, "true") || take(scanner, "false");
    }
    return false;
}

/* The index of the member whose name comes next, or -1. */
static int take_name(struct json_scanner *scanner, const struct shape_member *members)
{
    for (int i = 0; members[i].name; i++) {
        struct json_scanner trial = *scanner;
        if (take(&trial, "\"") && take(&trial, members[i].name) && take(&trial, "\":")) {
            *scanner = trial;
            return i;
        }
    }
    return -1;
}

bool json_has_shape(const char *text, size_t size, const struct shape_member *members)
{
    struct json_scanner scanner = {text, text + size};
    unsigned seen = 0;
    if (memchr(text, '\n', size) || memchr(text, '\r', size) || !utf8_is_valid(text, size) ||
        !take(&scanner, "{"))
        return false;
    do {
        int index = take_name(&scanner, members);
        if (index < 0 || seen & 1U << index || !take_typed(&scanner, &members[index]))
            return false;
        seen |= 1U << index;
    } while (take(&scanner, ","));
    for (int i = 0; members[i].name; i++)
        if (members[i].required && !(seen & 1U << i))
            return false;
    return take(&scanner, "}") && scanner.at == scanner.end;
}
