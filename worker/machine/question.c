#include "worker/machine/question.h"

#include <math.h>
#include <stdio.h>

#include "kernelgate/json.h"
#include "kernelgate/long_numbers.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

enum {
    MAX_TEXT_ANSWER_BYTES = 1000000
};

static bool is_option(const json_t *question, const json_t *value)
{
    const json_t *options = json_object_get(question, "options");
    for (size_t i = 0; i < json_array_size(options); i++)
        if (json_equal(json_array_get(options, i), value))
            return true;
    return false;
}

static bool takes_text(const json_t *question, const json_t *value)
{
    return json_is_string(value);
}

static bool takes_flag(const json_t *question, const json_t *value)
{
    return json_is_boolean(value);
}

static bool takes_number(const json_t *question, const json_t *value)
{
    return json_is_number(value);
}

static bool takes_anything(const json_t *question, const json_t *value)
{
    return true;
}

static bool takes_choice(const json_t *question, const json_t *value)
{
    return json_is_string(value) &&
           (json_get_flag(question, "free_text", false) || is_option(question, value));
}

/* It strikes each off a set, since comparing a thousand long options in pairs would hold up the loop. */
static bool takes_several(const json_t *question, const json_t *value)
{
    json_t *unchosen = json_object(), *option;
    size_t index;
    json_array_foreach(json_object_get(question, "options"), index, option)
    {
        json_object_setn_new_nocheck(unchosen, json_string_value(option), json_string_length(option),
                                     json_true());
    }
    bool takes = json_is_array(value);
    json_array_foreach(value, index, option)
    {
        takes = takes && json_is_string(option) &&
                json_object_deln(unchosen, json_string_value(option), json_string_length(option)) == 0;
    }
    json_decref(unchosen);
    return takes;
}

static const struct kind {
    const char *name;
    bool (*takes)(const json_t *question, const json_t *value);
    const char *expected;
    bool has_options;
} kinds[] = {
    {"text", takes_text, "a string"},
    {"secret", takes_text, "a string"},
    {"choice", takes_choice, "one of its options, as a string", true},
    {"multi", takes_several, "a list of its options, each at most once", true},
    {"confirm", takes_flag, "true or false"},
    {"number", takes_number, "a number"},
    {"approval", takes_flag, "true or false"},
    {"tool", takes_anything, "any value"},
};

static const struct kind *kind_find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (text_equal(kinds[i].name, name))
            return &kinds[i];
    return NULL;
}

static int check_shape(const struct kind *kind, const json_t *question, struct failure *failure)
{
    if (!kind)
        return failure_set(failure, FAILURE_BAD_REQUEST, "There is no such kind of prompt.");
    bool has_options = json_array_size(json_object_get(question, "options")) > 0;
    if (kind->has_options != has_options)
        return failure_set(failure, FAILURE_BAD_REQUEST, "A %s prompt %s `options`.", kind->name,
                           has_options ? "takes no" : "needs");
    const json_t *fallback = json_object_get(question, "default");
    if (fallback && !kind->takes(question, fallback))
        return failure_set(failure, FAILURE_BAD_REQUEST, "The `default` of a %s prompt must be %s.",
                           kind->name, kind->expected);
    return 0;
}

/* NULL unless it is an integer that JavaScript would round. */
static json_t *digits_of(const json_t *value)
{
    json_int_t number = json_integer_value(value), safe = (1LL << 53) - 1;
    return number > safe || number < -safe ? json_sprintf("%lld", (long long)number) : NULL;
}

json_t *question_make(json_t *asked, struct failure *failure)
{
    static const char *const copied[] = {"question", "kind",         "options",   "free_text",
                                         "default",  "default_json", "arguments", "name"};
    json_t *question = json_object();
    for (size_t i = 0; i < COUNT_OF(copied); i++) {
        json_t *member = json_object_get(asked, copied[i]);
        if (member && !json_is_null(member))
            json_object_set(question, copied[i], member);
    }
    bool has_options = json_array_size(json_object_get(question, "options")) > 0;
    if (!has_options)
        json_object_del(question, "options");
    if (!json_get_text(question, "kind")) {
        json_object_set_new(question, "kind", json_string(has_options ? "choice" : "text"));
        if (has_options)
            json_object_set_new(question, "free_text", json_true());
    }
    const char *kind = json_get_text(question, "kind");
    if (text_equal(kind, "secret"))
        json_object_del(question, "default");
    if (!text_equal(kind, "number"))
        json_object_del(question, "default_json");
    else if (!json_object_get(question, "default_json"))
        json_object_set_new(question, "default_json", digits_of(json_object_get(question, "default")));
    if (check_shape(kind_find(kind), question, failure) != 0) {
        json_decref(question);
        return NULL;
    }
    return question;
}

json_t *question_check_answer(const json_t *question, json_t *value, struct failure *failure)
{
    const struct kind *kind = kind_find(json_get_text(question, "kind"));
    if (!kind->takes(question, value)) {
        failure_set(failure, FAILURE_BAD_REQUEST, "The `value` for this %s prompt must be %s.", kind->name,
                    kind->expected);
        failure_hint(failure, "The prompt is still open: answer again, or send decline: true.");
        return NULL;
    }
    if (kind->takes != takes_anything && json_string_length(value) > MAX_TEXT_ANSWER_BYTES) {
        failure_set(failure, FAILURE_TOO_LARGE, "An answer can be at most 1 MB.");
        failure_hint(failure, "Upload it as a file, and answer with the file's name.");
        return NULL;
    }
    double number = json_real_value(value);
    if (kind->takes == takes_number && json_is_real(value) && number == trunc(number) &&
        fabs(number) <= 0x1p53)
        return json_integer((json_int_t)number);
    return value ? json_incref(value) : json_null();
}

json_t *question_given_value(const json_t *answer, struct failure *failure)
{
    const json_t *text = json_object_get(answer, "value_json");
    if (!text)
        return json_incref(json_object_get(answer, "value"));
    json_t *value = long_numbers_parse_rounded(json_string_value(text), json_string_length(text), failure);
    if (!value)
        failure_hint(failure, "The prompt is still open. A number can have at most 308 digits.");
    return value;
}

json_t *question_exact_value(const json_t *question, const json_t *value, const json_t *answer)
{
    const char *kind = json_get_text(question, "kind");
    if (!text_equal(kind, "number") && !text_equal(kind, "tool"))
        return NULL;
    json_t *text = json_object_get(answer, "value_json");
    /* A client that accepts the default sends back the rounded one that it read. */
    if (!text && json_equal(value, json_object_get(question, "default")))
        text = json_object_get(question, "default_json");
    return text ? json_incref(text) : digits_of(value);
}
