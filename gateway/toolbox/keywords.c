#include "gateway/toolbox/keywords.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"

#define BLANKS " \t\r\n"
#define WIDE_BLANKS L" \t\r\n"

/* One lower-case character for each of the text's own. Free it. */
static wchar_t *fold(const char *text)
{
    static locale_t utf8;
    if (!utf8)
        utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    size_t room = strlen(text) + 1;
    wchar_t *folded = memory_new(room * sizeof *folded);
    locale_t usual = uselocale(utf8);
    mbstowcs(folded, text, room - 1);
    for (wchar_t *at = folded; *at; at++)
        *at = (wchar_t)towlower((wint_t)*at);
    uselocale(usual);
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
    wchar_t *text = fold(joined.size ? joined.data : ""), *words = fold(query), *rest;
    wchar_t *word = wcstok(words, WIDE_BLANKS, &rest);
    while (word && wcsstr(text, word))
        word = wcstok(NULL, WIDE_BLANKS, &rest);
    bool all_found = word == NULL;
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
    wchar_t *words = fold(query), *rest, *word = wcstok(words, WIDE_BLANKS, &rest);
    json_t *excerpt = NULL;
    for (; word && *members && !excerpt; members++) {
        const char *original = json_get_text(object, *members);
        wchar_t *text = fold(original ? original : ""), *found = wcsstr(text, word);
        if (found && original) {
            size_t position = (size_t)(found - text), before = length / 3;
            const char *start = skip_characters(original, position > before ? position - before : 0);
            excerpt = json_from_bytes(start, (size_t)(skip_characters(start, length) - start));
        }
        free(text);
    }
    free(words);
    return excerpt;
}
