/* Checks JSON and finds where a value ends, without building it. */
#ifndef KERNELGATE_JSON_SCAN_H
#define KERNELGATE_JSON_SCAN_H

#include <endian.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "kernelgate/failure.h"

enum {
    JSON_MAX_DEPTH = 64,
    /* What is stored may wrap what a peer sent. */
    JSON_MAX_STORED_DEPTH = 2 * JSON_MAX_DEPTH,
    JSON_MAX_NUMBER_LENGTH = 400
};

/* About how much memory jansson takes for each thing, besides the text of strings and keys. */
enum {
    JSON_SCALAR_WEIGHT = 48,
    JSON_STRING_WEIGHT = 80,
    JSON_ARRAY_WEIGHT = 144,
    JSON_OBJECT_WEIGHT = 240,
    JSON_KEY_WEIGHT = 112
};

enum json_fault {
    JSON_FAULT_NONE,
    JSON_FAULT_END,
    JSON_FAULT_VALUE,
    JSON_FAULT_KEY,
    JSON_FAULT_SEPARATOR,
    JSON_FAULT_CONTROL,
    JSON_FAULT_ESCAPE,
    JSON_FAULT_NUMBER,
    JSON_FAULT_DEPTH,
    JSON_FAULT_UTF8,
    JSON_FAULT_TRAILING
};

struct json_scanner {
    const char *at, *end; /* After a fault, `at` is where it lies. */
    size_t weight;        /* Of all that it has passed. */
    enum json_fault fault;
    /*
     * The text was checked when it came in. Of a large value only the start is checked and weighed again, and
     * then its end is found, which is several times quicker.
     */
    bool is_stored;
};

/*
 * Passes white space and one value, nested at most `max_depth` deep. Whatever passes, jansson can hold,
 * provided that the text is UTF-8, which is for the caller to check.
 */
bool json_scan_value(struct json_scanner *scanner, int max_depth);
/* The same for what follows a comma in a list or object, up to and with its `closing` bracket. */
bool json_scan_rest(struct json_scanner *scanner, char closing, int max_depth);
/* Passes white space and a member's name. */
bool json_scan_key(struct json_scanner *scanner);
void json_scan_space(struct json_scanner *scanner);
/* Passes white space, after which the text must end. */
bool json_scan_end(struct json_scanner *scanner);
/* Passes white space, and `mark` if it comes next. */
bool json_scan_mark(struct json_scanner *scanner, char mark);
/* Sets a `bad_request` that says what is wrong and where. It quotes nothing, as the text may be secret. */
int json_scan_explain(const struct json_scanner *scanner, const char *text, struct failure *failure);
/* The value of the \uXXXX at `at`, or -1. */
long json_code_unit(const char *at, const char *end);

/* How many bytes come before the first quote, backslash or control. It looks at eight at a time. */
static inline size_t json_plain_length(const char *text, size_t size)
{
    const uint64_t ones = UINT64_MAX / 255;
    size_t at = 0;
    for (uint64_t word; size - at >= sizeof word; at += sizeof word) {
        memcpy(&word, text + at, sizeof word);
        word = le64toh(word);
        uint64_t borrows = (word - ones * ' ') | ((word ^ ones * '"') - ones) | ((word ^ ones * '\\') - ones);
        uint64_t found = borrows & ~word & ones * 0x80;
        if (found != 0)
            return at + (size_t)__builtin_ctzll(found) / 8;
    }
    while (at < size && (unsigned char)text[at] >= ' ' && text[at] != '"' && text[at] != '\\')
        at++;
    return at;
}

#endif
