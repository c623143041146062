#include "cli/run/question.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "kernelgate/json.h"
#include "kernelgate/long_numbers.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

static bool has_kind(const json_t *prompt, const char *kind)
{
    return text_equal(json_get_text(prompt, "kind"), kind);
}

static json_t *default_answer(const json_t *prompt)
{
    json_t *value = json_object_get(prompt, "default");
    return json_is_null(value) ? NULL : value;
}

void question_render(struct buffer *out, const json_t *prompt)
{
    const json_t *question = json_object_get(prompt, "question"),
                 *options = json_object_get(prompt, "options");
    const json_t *fallback = default_answer(prompt);
    buffer_append(out, json_string_value(question), json_string_length(question));
    for (size_t i = 0; i < json_array_size(options); i++)
        buffer_printf(out, "\n  %zu) %s", i + 1, json_string_value(json_array_get(options, i)));
    if (json_array_size(options) > 0)
        buffer_append_text(out,
                           has_kind(prompt, "multi") ? "\nChoose any, with commas between" : "\nChoose one");

    if (has_kind(prompt, "confirm")) {
        buffer_append_text(out, !fallback ? " [y/n]" : json_is_true(fallback) ? " [Y/n]" : " [y/N]");
    } else if (json_get_text(prompt, "default_json")) {
        buffer_printf(out, " [%s]", json_get_text(prompt, "default_json"));
    } else if (fallback && !has_kind(prompt, "secret")) {
        char *shown = json_dumps(fallback, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
        buffer_printf(out, " [%s]", json_is_string(fallback) ? json_string_value(fallback) : shown);
        free(shown);
    }
    if (json_array_size(options) > 0)
        buffer_append_text(out, ":");
    if (out->size > 0 && !isspace((unsigned char)out->data[out->size - 1]))
        buffer_append_text(out, " ");
}

static char *trimmed(const char *text, size_t size)
{
    for (; size > 0 && isspace((unsigned char)*text); size--)
        text++;
    while (size > 0 && isspace((unsigned char)text[size - 1]))
        size--;
    return memory_copy(text, size);
}

/* An option's own text outranks a position, since options may themselves be numbers. */
static json_t *find_option(const json_t *options, const char *word)
{
    json_t *loose = NULL;
    for (size_t i = 0; i < json_array_size(options); i++) {
        json_t *option = json_array_get(options, i);
        if (text_equal(json_string_value(option), word))
            return option;
        if (!loose && json_is_string(option) && strcasecmp(json_string_value(option), word) == 0)
            loose = option;
    }
    bool is_position = word[0] != '\0' && word[strspn(word, "0123456789")] == '\0';
    return loose || !is_position ? loose : json_array_get(options, strtoul(word, NULL, 10) - 1);
}

static json_t *interpret_choice(const json_t *options, const char *text, size_t size)
{
    char *word = trimmed(text, size);
    json_t *option = find_option(options, word);
    json_t *value = option ? json_incref(option) : json_from_bytes(word, strlen(word));
    free(word);
    return value;
}

static json_t *interpret_multi(const json_t *options, const char *words)
{
    if (find_option(options, words))
        return json_pack("[O]", find_option(options, words));
    json_t *chosen = json_array();
    for (const char *at = words + strspn(words, ", "); *at != '\0'; at += strspn(at, ", ")) {
        json_array_append_new(chosen, interpret_choice(options, at, strcspn(at, ",")));
        at += strcspn(at, ",");
    }
    return chosen;
}

static json_t *interpret_confirm(const char *word)
{
    static const char *const WORDS[] = {"n", "y", "no", "yes", "false", "true"};
    for (size_t i = 0; i < COUNT_OF(WORDS); i++) {
        if (strcasecmp(WORDS[i], word) == 0)
            return json_boolean(i % 2);
    }
    return NULL;
}

static json_t *interpret_number(const char *word)
{
    json_t *exact = json_loads(word, JSON_DECODE_ANY, NULL);
    if (json_is_number(exact))
        return exact;
    json_decref(exact);
    char *end;
    double number = strtod(word, &end); /* It accepts forms that JSON does not, such as .5 and +3. */
    return end != word && *end == '\0' ? json_real(number) : NULL;
}

json_t *question_interpret(const json_t *prompt, const char *line, size_t size)
{
    if (size == 0 && default_answer(prompt))
        return json_incref(default_answer(prompt));
    const json_t *options = json_object_get(prompt, "options");
    char *word = trimmed(line, size);
    json_t *value = NULL;
    if (has_kind(prompt, "choice"))
        value = interpret_choice(options, line, size);
    else if (has_kind(prompt, "multi"))
        value = interpret_multi(options, word);
    else if (has_kind(prompt, "confirm"))
        value = interpret_confirm(word);
    else if (has_kind(prompt, "number"))
        value = interpret_number(word);
    free(word);
    return value ? value : json_from_bytes(line, size);
}

json_t *question_answer(const json_t *prompt, const char *line, size_t size)
{
    char *word = trimmed(line, size);
    json_t *answer = has_kind(prompt, "number") && long_number_is(word)
                         ? json_pack("{ss}", "value_json", word + (word[0] == '+'))
                         : json_pack("{so}", "value", question_interpret(prompt, line, size));
    free(word);
    return answer;
}
