/* Strings and UTF-8. Returned strings are the caller's to free(). */
#ifndef KERNELGATE_TEXT_H
#define KERNELGATE_TEXT_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "kernelgate/buffer.h"

/* NULL for NULL. */
char *text_copy(const char *text);
char *text_format(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));
char *text_vformat(const char *format, va_list arguments)
    __attribute__((format(printf, 1, 0), returns_nonnull));

enum {
    DECIMAL_BYTES = 20
};
/* For paths where printf is too slow. Writes at most DECIMAL_BYTES and no NUL, and returns their end. */
char *text_put_decimal(char *out, int64_t number);
/* NULL equals nothing, and starts with nothing. */
bool text_equal(const char *left, const char *right);
bool text_starts_with(const char *text, const char *prefix);
/* Percent-encodes all but letters, digits and `-._`. */
void text_append_url_encoded(struct buffer *out, const char *text);

bool utf8_is_valid(const char *data, size_t size);
/* How many bytes at the start are whole UTF-8 characters, and how many are ASCII. */
size_t utf8_valid_length(const char *data, size_t size);
size_t utf8_ascii_length(const char *data, size_t size);
/* Gives the code point at `*at`, which is valid UTF-8 past ASCII, and moves past it. */
unsigned utf8_take(const char **at);
/* Writes a code point, and gives how many bytes it took: four at most. */
size_t utf8_put(unsigned point, char *out);
/* The length of `data` without a character that is cut short at its end. */
size_t utf8_whole_length(const char *data, size_t size);
/* Appends `data` with U+FFFD in place of what is not UTF-8. False if the buffer's cap was reached. */
bool utf8_append_repaired(struct buffer *out, const char *data, size_t size);
/* Appends `data` without its terminal escape sequences, such as colours. */
bool text_append_plain(struct buffer *out, const char *data, size_t size);

bool base64_append(struct buffer *out, const void *data, size_t size);
/* False if `text` is not base64. Line breaks are ignored. */
bool base64_append_decoded(struct buffer *out, const char *text, size_t size);

#endif
