#include "worker/link/scan.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "kernelgate/json.h"
#include "kernelgate/text.h"

enum {
    MAX_DEPTH = JSON_MAX_DEPTH - 4,
    MAX_NUMBER_LENGTH = 63
}; /* Doors wrap what they pass on. */

struct scanner {
    const char *at, *end;
};

static bool take(struct scanner *scanner, const char *word)
{
    size_t size = strlen(word);
    if ((size_t)(scanner->end - scanner->at) < size || memcmp(scanner->at, word, size) != 0)
        return false;
    scanner->at += size;
    return true;
}

/* The four digits of a \u escape, or -1. */
static long take_code_unit(struct scanner *scanner)
{
    char digits[5] = {0};
    for (int i = 0; i < 4; i++) {
        if (scanner->at == scanner->end || !isxdigit((unsigned char)*scanner->at))
            return -1;
        digits[i] = *scanner->at++;
    }
    return strtol(digits, NULL, 16);
}

static bool take_escape(struct scanner *scanner, bool is_key)
{
    if (!take(scanner, "u"))
        return scanner->at < scanner->end && *scanner->at && strchr("\"\\/bfnrt", *scanner->at++);
    long unit = take_code_unit(scanner);
    if (unit >= 0xD800 && unit <= 0xDBFF) {
        unit = take(scanner, "\\u") ? take_code_unit(scanner) : -1;
        return unit >= 0xDC00 && unit <= 0xDFFF;
    }
    return unit >= (is_key ? 1 : 0) && !(unit >= 0xDC00 && unit <= 0xDFFF);
}

/* Skips eight bytes at a time while none is a quote, a backslash or a control: images are long runs of such.
 */
static const char *skip_plain_words(const char *at, const char *end)
{
    const uint64_t ones = UINT64_MAX / 255;
    for (uint64_t word; (size_t)(end - at) >= sizeof word; at += sizeof word) {
        memcpy(&word, at, sizeof word);
        uint64_t borrows = (word - ones * ' ') | ((word ^ ones * '"') - ones) | ((word ^ ones * '\\') - ones);
        if (borrows & ~word & ones * 0x80)
            break;
    }
    return at;
}

static bool take_string(struct scanner *scanner, bool is_key)
{
    if (!take(scanner, "\""))
        return false;
    for (;;) {
        const char *at = skip_plain_words(scanner->at, scanner->end);
        while (at < scanner->end && (unsigned char)*at >= ' ' && *at != '"' && *at != '\\')
            at++;
        if (at == scanner->end)
            return false;
        scanner->at = at + 1;
        if (*at != '\\')
            return *at == '"';
        if (!take_escape(scanner, is_key))
            return false;
    }
}

static bool take_digits(struct scanner *scanner)
{
    const char *start = scanner->at;
    while (scanner->at < scanner->end && isdigit((unsigned char)*scanner->at))
        scanner->at++;
    return scanner->at > start;
}

static bool take_number(struct scanner *scanner)
{
    const char *start = scanner->at;
    bool whole = true, has_exponent = false;
    take(scanner, "-");
    if (!take(scanner, "0") && !take_digits(scanner))
        return false;
    if (take(scanner, ".") && (whole = false, !take_digits(scanner)))
        return false;
    if (take(scanner, "e") || take(scanner, "E")) {
        has_exponent = true;
        if (!take(scanner, "+"))
            take(scanner, "-");
        if (!take_digits(scanner))
            return false;
    }
    size_t size = scanner->at - start;
    if (size > MAX_NUMBER_LENGTH)
        return false;
    if (!has_exponent && (!whole || size < 19)) /* Too short to be out of range. */
        return true;
    char text[MAX_NUMBER_LENGTH + 1] = {0};
    memcpy(text, start, size);
    if (has_exponent)
        return isfinite(strtod(text, NULL));
    errno = 0;
    (void)strtoll(text, NULL, 10);
    return errno == 0;
}

static bool take_value(struct scanner *scanner, int depth)
{
    bool is_object = take(scanner, "{");
    if (!is_object && !take(scanner, "[")) {
        if (scanner->at < scanner->end && *scanner->at == '"')
            return take_string(scanner, false);
        return take(scanner, "true") || take(scanner, "false") || take(scanner, "null") ||
               take_number(scanner);
    }
    const char *close = is_object ? "}" : "]";
    if (depth > MAX_DEPTH)
        return false;
    if (take(scanner, close))
        return true;
    do {
        if ((is_object && !(take_string(scanner, true) && take(scanner, ":"))) ||
            !take_value(scanner, depth + 1))
            return false;
    } while (take(scanner, ","));
    return take(scanner, close);
}

static bool take_strings(struct scanner *scanner)
{
    if (!take(scanner, "["))
        return false;
    if (take(scanner, "]"))
        return true;
    do {
        if (!take_string(scanner, false))
            return false;
    } while (take(scanner, ","));
    return take(scanner, "]");
}

static bool take_typed(struct scanner *scanner, enum scan_type type)
{
    switch (type) {
    case SCAN_OBJECT:
        return scanner->at < scanner->end && *scanner->at == '{' && take_value(scanner, 2);
    case SCAN_STRING:
        return take_string(scanner, false);
    case SCAN_STRINGS:
        return take_strings(scanner);
    case SCAN_FLAG:
        return take(scanner, "true") || take(scanner, "false");
    }
    return false;
}

/* The index of the member whose name comes next, or -1. */
static int take_name(struct scanner *scanner, const struct scan_member *members)
{
    for (int i = 0; members[i].name; i++) {
        struct scanner trial = *scanner;
        if (take(&trial, "\"") && take(&trial, members[i].name) && take(&trial, "\":")) {
            *scanner = trial;
            return i;
        }
    }
    return -1;
}

bool scan_object(const char *text, size_t size, const struct scan_member *members)
{
    struct scanner scanner = {text, text + size};
    unsigned seen = 0;
    if (!utf8_is_valid(text, size) || !take(&scanner, "{"))
        return false;
    do {
        int index = take_name(&scanner, members);
        if (index < 0 || seen & 1U << index || !take_typed(&scanner, members[index].type))
            return false;
        seen |= 1U << index;
    } while (take(&scanner, ","));
    for (int i = 0; members[i].name; i++)
        if (members[i].required && !(seen & 1U << i))
            return false;
    return take(&scanner, "}") && scanner.at == scanner.end;
}
