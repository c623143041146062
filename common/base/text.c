#include "kernelgate/text.h"

#include <ctype.h>
#include <limits.h>
#include <openssl/evp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernelgate/memory.h"

char *text_copy(const char *text)
{
    return !text ? NULL : memory_copy(text, strlen(text));
}

char *text_vformat(const char *format, va_list arguments)
{
    char *text = NULL;
    if (vasprintf(&text, format, arguments) < 0)
        abort();
    return text;
}

char *text_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = text_vformat(format, arguments);
    va_end(arguments);
    return text;
}

char *text_put_decimal(char *out, int64_t number)
{
    char digits[DECIMAL_BYTES], *first = digits + sizeof digits;
    uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
    do
        *--first = (char)('0' + rest % 10);
    while (rest /= 10);
    if (number < 0)
        *--first = '-';
    return mempcpy(out, first, (size_t)(digits + sizeof digits - first));
}

bool text_equal(const char *left, const char *right)
{
    return left && right && strcmp(left, right) == 0;
}

bool text_starts_with(const char *text, const char *prefix)
{
    return text && strncmp(text, prefix, strlen(prefix)) == 0;
}

void text_append_url_encoded(struct buffer *out, const char *text)
{
    buffer_append_text(out, "");
    for (const unsigned char *at = (const unsigned char *)text; *at != '\0'; at++)
        buffer_printf(out, (*at < 0x80 && isalnum(*at)) || strchr("-._", *at) ? "%c" : "%%%02X", *at);
}

/* How many bytes at `at` are a well-formed start of a character of `*needed` bytes (0: it is none). */
static inline size_t scan_character(const unsigned char *at, size_t size, size_t *needed)
{
    unsigned char lead = at[0];
    *needed = lead < 0x80 ? 1 : lead < 0xC2 ? 0 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : lead < 0xF5 ? 4 : 0;
    /* The second byte's range rules out overlong forms, surrogates and what lies past U+10FFFF. */
    unsigned char low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    unsigned char high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    size_t taken = 1;
    for (; taken < *needed && taken < size && at[taken] >= low && at[taken] <= high; taken++) {
        low = 0x80;
        high = 0xBF;
    }
    return taken;
}

size_t utf8_ascii_length(const char *data, size_t size)
{
    size_t at = 0;
    for (uint64_t word; size - at >= sizeof word; at += sizeof word) {
        memcpy(&word, data + at, sizeof word);
        if ((word & 0x8080808080808080U) != 0)
            break;
    }
    while (at < size && (unsigned char)data[at] < 0x80)
        at++;
    return at;
}

typedef unsigned char lanes __attribute__((vector_size(16)));

static inline lanes load_lanes(const char *at)
{
    lanes loaded;
    memcpy(&loaded, at, sizeof loaded);
    return loaded;
}

/* Whether each of sixteen bytes may follow the three before it. These are scan_character's rules. */
static inline bool lanes_are_valid(const char *at)
{
    lanes byte = load_lanes(at), previous = load_lanes(at - 1);
    lanes bad = (lanes)((previous >= 0xC0) | (load_lanes(at - 2) >= 0xE0) | (load_lanes(at - 3) >= 0xF0));
    bad ^= (lanes)((byte & 0xC0) == 0x80);
    bad |= (lanes)(((byte & 0xFE) == 0xC0) | (byte >= 0xF5));
    bad |= (lanes)(((previous == 0xE0) & (byte < 0xA0)) | ((previous == 0xED) & (byte > 0x9F)));
    bad |= (lanes)(((previous == 0xF0) & (byte < 0x90)) | ((previous == 0xF4) & (byte > 0x8F)));
    uint64_t halves[2];
    memcpy(halves, &bad, sizeof halves);
    return (halves[0] | halves[1]) == 0;
}

/* Passes whole, valid characters, from the one at `at` until it reaches `stop`. */
static size_t pass_characters(const char *data, size_t size, size_t at, size_t stop)
{
    size_t needed;
    while (at < stop && scan_character((const unsigned char *)data + at, size - at, &needed) == needed)
        at += needed;
    return at;
}

size_t utf8_valid_length(const char *data, size_t size)
{
    size_t at = utf8_ascii_length(data, size), lanes_start = at + 3;
    if (size - at < 2 * sizeof(lanes))
        return pass_characters(data, size, at, size);
    if ((at = pass_characters(data, size, at, lanes_start)) < lanes_start)
        return at;
    while (size - at >= sizeof(lanes) && lanes_are_valid(data + at))
        at += sizeof(lanes);
    return pass_characters(data, size, utf8_whole_length(data, at), size);
}

bool utf8_is_valid(const char *data, size_t size)
{
    return utf8_valid_length(data, size) == size;
}

unsigned utf8_take(const char **at)
{
    unsigned char lead = (unsigned char)*(*at)++;
    int tail = 1 + (lead >= 0xE0) + (lead >= 0xF0);
    unsigned point = lead & 0x3FU >> tail;
    while (tail-- > 0)
        point = point << 6 | ((unsigned char)*(*at)++ & 0x3FU);
    return point;
}

size_t utf8_put(unsigned point, char *out)
{
    size_t tail = (size_t)(point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    out[0] = (char)((unsigned char)"\x00\xC0\xE0\xF0"[tail] | point >> 6 * tail);
    for (size_t i = 1; i <= tail; i++)
        out[i] = (char)(0x80 | (point >> 6 * (tail - i) & 0x3F));
    return tail + 1;
}

size_t utf8_whole_length(const char *data, size_t size)
{
    for (size_t tail = 1; tail <= 3 && tail <= size; tail++) {
        size_t needed;
        if (scan_character((const unsigned char *)data + size - tail, tail, &needed) == tail && needed > tail)
            return size - tail;
    }
    return size;
}

bool utf8_append_repaired(struct buffer *out, const char *data, size_t size)
{
    for (;;) {
        size_t good = utf8_valid_length(data, size);
        if (!buffer_append(out, data, good))
            return false;
        if (good == size)
            return true;
        if (!buffer_append_text(out, "\xEF\xBF\xBD"))
            return false;
        size_t needed;
        size_t skipped = good + scan_character((const unsigned char *)data + good, size - good, &needed);
        data += skipped;
        size -= skipped;
    }
}

/* The length of the ECMA-48 sequence that starts with the ESC at `at`. */
static size_t escape_length(const char *at, size_t size)
{
    if (size < 2)
        return size;
    size_t end = 1;
    if (at[1] == ']') {
        while (++end < size && at[end] != '\n') {
            if (at[end] == '\a')
                return end + 1;
            if (at[end] == '\x1b')
                return end + 1 < size && at[end + 1] == '\\' ? end + 2 : end;
        }
        return end;
    }
    char last_inner = '/';
    if (at[1] == '[') {
        last_inner = '?';
        end++;
    }
    while (end < size && at[end] >= ' ' && at[end] <= last_inner)
        end++;
    return end < size && at[end] > last_inner && at[end] <= '~' ? end + 1 : end;
}

bool text_append_plain(struct buffer *out, const char *data, size_t size)
{
    for (;;) {
        const char *escape = size > 0 ? memchr(data, '\x1b', size) : NULL;
        if (!escape)
            return buffer_append(out, data, size);
        size_t plain = escape - data;
        if (!buffer_append(out, data, plain))
            return false;
        size_t skipped = plain + escape_length(escape, size - plain);
        data += skipped;
        size -= skipped;
    }
}

bool base64_append(struct buffer *out, const void *data, size_t size)
{
    char *room = size <= INT_MAX / 2 ? buffer_reserve(out, (size + 2) / 3 * 4) : NULL;
    if (!room)
        return false;
    buffer_commit(out, EVP_EncodeBlock((unsigned char *)room, data, (int)size));
    return true;
}

/* Decodes groups of four digits up to a line break, padding or fault, and gives their number. OpenSSL is
 * slower. */
static size_t decode_plain_groups(unsigned char *out, const unsigned char *text, size_t size)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    unsigned char values[256];
    memset(values, 64, sizeof values);
    for (unsigned char value = 0; value < 64; value++)
        values[(unsigned char)digits[value]] = value;
    size_t groups = 0;
    for (; groups < size / 4; groups++, text += 4, out += 3) {
        unsigned a = values[text[0]], b = values[text[1]], c = values[text[2]], d = values[text[3]];
        if ((a | b | c | d) >= 64)
            break;
        out[0] = (unsigned char)(a << 2 | b >> 4);
        out[1] = (unsigned char)(b << 4 | c >> 2);
        out[2] = (unsigned char)(c << 6 | d);
    }
    return groups;
}

bool base64_append_decoded(struct buffer *out, const char *text, size_t size)
{
    /* OpenSSL takes a hyphen for the start of a PEM footer, and would silently stop there. */
    if (size > INT_MAX / 2 || (size > 0 && memchr(text, '-', size)))
        return false;
    unsigned char *room = (unsigned char *)buffer_reserve(out, (size + 3) / 4 * 3);
    EVP_ENCODE_CTX *decoder = EVP_ENCODE_CTX_new();
    int body = 0, tail = 0;
    bool decoded = room && decoder;
    if (decoded) {
        size_t groups = decode_plain_groups(room, (const unsigned char *)text, size);
        unsigned char *rest = room + 3 * groups;
        EVP_DecodeInit(decoder);
        decoded = size == 4 * groups ||
                  (EVP_DecodeUpdate(decoder, rest, &body, (const unsigned char *)text + 4 * groups,
                                    (int)(size - 4 * groups)) >= 0 &&
                   EVP_DecodeFinal(decoder, rest + body, &tail) == 1);
        buffer_commit(out, decoded ? 3 * groups + body + tail : 0);
    }
    EVP_ENCODE_CTX_free(decoder);
    return decoded;
}
