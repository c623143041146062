#include "gateway/toolbox/keywords.h"

#include <ctype.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <wctype.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

#define BLANKS " \t\r\n"

/*
 * One lower-case character for each of the text's own, in UTF-8. Free it. Wide strings would be simpler, but
 * wcsstr takes quadratic time.
 */
static char *fold(const char *text)
{
    static locale_t utf8;
    if (!utf8)
        utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    /* A character of two bytes may become one of three. */
    char *folded = memory_new(strlen(text) * 2 + 1), *out = folded;
    while (*text) {
        if ((unsigned char)*text >= 0x80)
            out += utf8_put(towlower_l(utf8_take(&text), utf8), out);
        else
            *out++ = (char)tolower_l((unsigned char)*text++, utf8);
    }
    return folded;
}

bool keywords_is_blank(const char *text)
{
    return !text || text[strspn(text, BLANKS)] == '\0';
}

bool keywords_match(const char *query, const json_t *object, const char *const *members)
{
    if (keywords_is_blank(query))
        return true;
    struct buffer joined = {0};
    for (; *members; members++)
        if (json_get_text(object, *members))
            buffer_printf(&joined, "%s\n", json_get_text(object, *members));
    char *text = fold(joined.size ? joined.data : ""), *words = fold(query), *rest;
    char *word = strtok_r(words, BLANKS, &rest);
    while (word && strstr(text, word))
        word = strtok_r(NULL, BLANKS, &rest);
    bool all_found = !word;
    free(words);
    free(text);
    buffer_free(&joined);
    return all_found;
}

static const char *skip_characters(const char *text, size_t count)
{
    for (; *text && count; count--)
        while ((*++text & 0xC0) == 0x80)
            ;
    return text;
}

json_t *keywords_excerpt(const char *query, const json_t *object, const char *const *members, size_t length)
{
    char *words = fold(query), *rest, *word = strtok_r(words, BLANKS, &rest);
    json_t *excerpt = NULL;
    for (; word && *members && !excerpt; members++) {
        const char *original = json_get_text(object, *members);
        char *text = fold(original ? original : ""), *found = strstr(text, word);
        if (found && original) {
            size_t position = 0, before = length / 3;
            for (const char *at = text; at < found; at++)
                position += (*at & 0xC0) != 0x80;
            const char *start = skip_characters(original, position > before ? position - before : 0);
            excerpt = json_from_bytes(start, (size_t)(skip_characters(start, length) - start));
        }
        free(text);
    }
    free(words);
    return excerpt;
}
