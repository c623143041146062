/* Every byte of a message passes through here on a service's loop, so it allocates and converts nothing. */
#include "kernelgate/json_scan.h"

#include <assert.h>
#include <string.h>

enum {
    /* The largest double has 309 digits, and the largest integer 19. */
    REAL_DIGITS = 309,
    INTEGER_DIGITS = 19,
    HUGE_EXPONENT = 100000,
    /* How much of a stored string, and of a stored list or object, is checked before the rest is skipped. */
    CHECKED_BYTES = 64 * 1024,
    CHECKED_WEIGHT = 1000000
};

/* The functions that pass something give what follows it, or this. */
static const char *fail(struct json_scanner *scanner, const char *at, enum json_fault fault)
{
    scanner->at = at;
    scanner->fault = at == scanner->end && fault != JSON_FAULT_NUMBER ? JSON_FAULT_END : fault;
    return NULL;
}

static inline const char *pass_space(const char *at, const char *end)
{
    while (at < end && *at <= ' ' && (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t'))
        at++;
    return at;
}

long json_code_unit(const char *at, const char *end)
{
    /* One more than each digit's value. */
    static const signed char digits[256] = {
        ['0'] = 1,  ['1'] = 2,  ['2'] = 3,  ['3'] = 4,  ['4'] = 5,  ['5'] = 6,  ['6'] = 7,  ['7'] = 8,
        ['8'] = 9,  ['9'] = 10, ['a'] = 11, ['b'] = 12, ['c'] = 13, ['d'] = 14, ['e'] = 15, ['f'] = 16,
        ['A'] = 11, ['B'] = 12, ['C'] = 13, ['D'] = 14, ['E'] = 15, ['F'] = 16};
    if (end - at < 6 || at[0] != '\\' || at[1] != 'u')
        return -1;
    long unit = 0;
    for (int i = 2; i < 6; i++) {
        if (digits[(unsigned char)at[i]] == 0)
            return -1;
        unit = unit * 16 + digits[(unsigned char)at[i]] - 1;
    }
    return unit;
}

/* Gives NULL for a bad escape. jansson holds neither half a surrogate pair nor a NUL in a key. */
static inline const char *pass_escape(const char *at, const char *end, bool is_key)
{
    static const bool is_short[256] = {['"'] = true, ['\\'] = true, ['/'] = true, ['b'] = true,
                                       ['f'] = true, ['n'] = true,  ['r'] = true, ['t'] = true};
    if (end - at >= 2 && is_short[(unsigned char)at[1]])
        return at + 2;
    long unit = json_code_unit(at, end);
    if (unit >= 0xD800 && unit <= 0xDBFF) {
        unit = json_code_unit(at + 6, end);
        return unit >= 0xDC00 && unit <= 0xDFFF ? at + 12 : NULL;
    }
    return unit >= (is_key ? 1 : 0) && (unit < 0xDC00 || unit > 0xDFFF) ? at + 6 : NULL;
}

/* Each is a shift: it picks, from a byte's row in `skip`, the place that the byte leads to. */
enum place {
    IN_STRING = 0,
    AFTER_BACKSLASH = 8,
    OUTSIDE = 16
};

/*
 * Passes `depth` closing brackets or, from within a string, its closing quote. It looks only at quotes,
 * backslashes and brackets, and no branch depends on them, so every shape of data is equally quick.
 */
static inline const char *skip(struct json_scanner *scanner, const char *at, enum place from, long depth)
{
    /* A row holds its difference from `usual`, so that most rows are 0. */
    const uint32_t usual = OUTSIDE << OUTSIDE;
    static const uint32_t rows[256] = {
        ['"'] = OUTSIDE << IN_STRING | OUTSIDE << OUTSIDE, ['\\'] = AFTER_BACKSLASH << IN_STRING};
    static const signed char steps[OUTSIDE + 1][256] = {
        [OUTSIDE] = {['['] = 1, ['{'] = 1, [']'] = -1, ['}'] = -1}};
    const char *end = scanner->end;
    for (uint32_t place = from; at < end;) {
        unsigned char byte = (unsigned char)*at++;
        depth += steps[place & 31][byte];
        place = (rows[byte] ^ usual) >> (place & 31);
        if (from == OUTSIDE ? depth == 0 : (place & 31) == OUTSIDE)
            return at;
    }
    return fail(scanner, at, JSON_FAULT_END);
}

/* From the opening quote. */
static inline const char *pass_string(struct json_scanner *scanner, const char *at, bool is_key)
{
    const char *start = at, *end = scanner->end;
    for (at++;;) {
        at += json_plain_length(at, (size_t)(end - at));
        if (at < end && *at == '"')
            return at + 1;
        if (at == end || *at != '\\')
            return fail(scanner, at, JSON_FAULT_CONTROL);
        do {
            if (scanner->is_stored && at - start > CHECKED_BYTES)
                return skip(scanner, at, IN_STRING, 0);
            const char *next = pass_escape(at, end, is_key);
            if (!next)
                return fail(scanner, at, JSON_FAULT_ESCAPE);
            at = next;
        } while (at < end && *at == '\\');
    }
}

static inline bool is_digit(const char *at, const char *end)
{
    return at < end && (unsigned char)(*at - '0') < 10;
}

static inline const char *pass_digits(const char *at, const char *end)
{
    while (is_digit(at, end))
        at++;
    return at;
}

/* Whether a double holds the digits from `at` to `end`, if `places` of them stand before the point. */
static bool fits_double(const char *at, const char *end, long places)
{
    static const char largest[] = "1797693134862315807";
    for (; at < end && (*at == '0' || *at == '.'); at++)
        places -= *at == '0';
    if (at == end || places != REAL_DIGITS)
        return at == end || places < REAL_DIGITS;
    for (const char *limit = largest; at < end && *limit != '\0'; at++) {
        if (*at != '.' && *at != *limit++)
            return *at < limit[-1];
    }
    return at == end;
}

/* What follows the whole part, which runs from `digits` to `at`. Gives NULL for a bad number. */
static const char *pass_real(const char *digits, const char *at, const char *end)
{
    long places = at - digits;
    if (*at == '.') {
        if (!is_digit(++at, end))
            return NULL;
        at = pass_digits(at, end);
    }
    const char *digits_end = at;
    if (at < end && (*at == 'e' || *at == 'E')) {
        bool is_negative = ++at < end && *at == '-';
        at += at < end && (*at == '-' || *at == '+');
        if (!is_digit(at, end))
            return NULL;
        long exponent = 0;
        for (; is_digit(at, end); at++)
            exponent = exponent < HUGE_EXPONENT ? exponent * 10 + (*at - '0') : exponent;
        places += is_negative ? -exponent : exponent;
    }
    return places < REAL_DIGITS || fits_double(digits, digits_end, places) ? at : NULL;
}

static inline const char *pass_number(struct json_scanner *scanner, const char *start)
{
    const char *end = scanner->end, *digits = start + (*start == '-');
    if (!is_digit(digits, end))
        return fail(scanner, start, JSON_FAULT_VALUE);
    const char *at = *digits == '0' ? digits + 1 : pass_digits(digits + 1, end);
    if (at < end && (*at == '.' || *at == 'e' || *at == 'E')) {
        at = pass_real(digits, at, end);
    } else if (at - digits >= INTEGER_DIGITS) {
        const char *largest = digits == start ? "9223372036854775807" : "9223372036854775808";
        at = at - digits == INTEGER_DIGITS && memcmp(digits, largest, INTEGER_DIGITS) <= 0 ? at : NULL;
    }
    return at && at - start <= JSON_MAX_NUMBER_LENGTH ? at : fail(scanner, start, JSON_FAULT_NUMBER);
}

static inline const char *pass_word(struct json_scanner *scanner, const char *at, const char *word)
{
    size_t size = strlen(word);
    return (size_t)(scanner->end - at) >= size && memcmp(at, word, size) == 0
               ? at + size
               : fail(scanner, at, JSON_FAULT_VALUE);
}

static inline const char *pass_scalar(struct json_scanner *scanner, const char *at)
{
    switch (*at) {
    case '"':
        return pass_string(scanner, at, false);
    case 't':
        return pass_word(scanner, at, "true");
    case 'f':
        return pass_word(scanner, at, "false");
    case 'n':
        return pass_word(scanner, at, "null");
    default:
        return pass_number(scanner, at);
    }
}

static inline const char *pass_key(struct json_scanner *scanner, const char *at)
{
    at = pass_space(at, scanner->end);
    return at < scanner->end && *at == '"' ? pass_string(scanner, at, true)
                                           : fail(scanner, at, JSON_FAULT_KEY);
}

static inline const char *pass_key_and_colon(struct json_scanner *scanner, const char *at)
{
    if (!(at = pass_key(scanner, at)))
        return NULL;
    at = pass_space(at, scanner->end);
    return at < scanner->end && *at == ':' ? at + 1 : fail(scanner, at, JSON_FAULT_SEPARATOR);
}

/*
 * Passes a value or, given a `closing` bracket, the items up to it. It is one loop with its own stack, since
 * a call for each value would take twice as long.
 */
static const char *pass_value(struct json_scanner *scanner, char closing, int max_depth)
{
    assert(max_depth <= JSON_MAX_STORED_DEPTH);
    const char *at = scanner->at, *end = scanner->end;
    char closings[JSON_MAX_STORED_DEPTH];
    closings[0] = '\0';
    size_t weight = 0;
    for (int depth = closing != '\0';;) {
        if (closing == '}') {
            weight += JSON_KEY_WEIGHT;
            if (!(at = pass_key_and_colon(scanner, at)))
                return NULL;
        }
        if ((at = pass_space(at, end)) == end)
            return fail(scanner, at, JSON_FAULT_END);
        if (*at == '{' || *at == '[') {
            if (depth >= max_depth)
                return fail(scanner, at, JSON_FAULT_DEPTH);
            weight += *at == '{' ? JSON_OBJECT_WEIGHT : JSON_ARRAY_WEIGHT;
            closings[depth++] = closing;
            closing = *at == '{' ? '}' : ']';
            if ((at = pass_space(at + 1, end)) == end || *at != closing)
                continue;
        } else {
            weight += *at == '"' ? JSON_STRING_WEIGHT : JSON_SCALAR_WEIGHT;
            if (!(at = pass_scalar(scanner, at)))
                return NULL;
        }
        while (depth > 0 && (at = pass_space(at, end)) < end && *at == closing) {
            closing = closings[--depth];
            at++;
        }
        if (depth == 0) {
            scanner->weight += weight;
            return at;
        }
        if (at == end || *at != ',')
            return fail(scanner, at, JSON_FAULT_SEPARATOR);
        at++;
        if (scanner->is_stored && weight > CHECKED_WEIGHT) {
            scanner->weight += weight;
            return skip(scanner, at, OUTSIDE, depth);
        }
    }
}

static bool move_to(struct json_scanner *scanner, const char *at)
{
    if (at)
        scanner->at = at;
    return at != NULL;
}

bool json_scan_value(struct json_scanner *scanner, int max_depth)
{
    return move_to(scanner, pass_value(scanner, '\0', max_depth));
}

bool json_scan_rest(struct json_scanner *scanner, char closing, int max_depth)
{
    return move_to(scanner, pass_value(scanner, closing, max_depth));
}

bool json_scan_key(struct json_scanner *scanner)
{
    return move_to(scanner, pass_key(scanner, scanner->at));
}

void json_scan_space(struct json_scanner *scanner)
{
    scanner->at = pass_space(scanner->at, scanner->end);
}

bool json_scan_end(struct json_scanner *scanner)
{
    json_scan_space(scanner);
    return scanner->at == scanner->end || move_to(scanner, fail(scanner, scanner->at, JSON_FAULT_TRAILING));
}

bool json_scan_mark(struct json_scanner *scanner, char mark)
{
    json_scan_space(scanner);
    return scanner->at < scanner->end && *scanner->at == mark && move_to(scanner, scanner->at + 1);
}

int json_scan_explain(const struct json_scanner *scanner, const char *text, struct failure *failure)
{
    static const char *const causes[] = {
        [JSON_FAULT_END] = "it ends too soon",
        [JSON_FAULT_VALUE] = "a value is expected",
        [JSON_FAULT_KEY] = "a name in double quotes is expected",
        [JSON_FAULT_SEPARATOR] = "a comma, colon or closing bracket is expected",
        [JSON_FAULT_CONTROL] = "a string holds a line break or another control character",
        [JSON_FAULT_ESCAPE] = "an escape is unknown, half of a surrogate pair, or a NUL in a name",
        [JSON_FAULT_NUMBER] = "a number is malformed or too large for 64 bits",
        [JSON_FAULT_UTF8] = "it is not UTF-8",
        [JSON_FAULT_TRAILING] = "more follows its end"};
    if (scanner->fault == JSON_FAULT_DEPTH)
        return failure_set(failure, FAILURE_BAD_REQUEST, "The JSON is nested more than %d levels deep.",
                           JSON_MAX_DEPTH);
    size_t line = 1, column = 1;
    for (const char *at = text; at < scanner->at; at++) {
        line += *at == '\n';
        column = *at == '\n' ? 1 : column + ((*at & 0xC0) != 0x80);
    }
    return failure_set(failure, FAILURE_BAD_REQUEST, "This is not valid JSON: %s (line %zu, column %zu).",
                       causes[scanner->fault], line, column);
}
