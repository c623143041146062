#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "cli/run/question.h"

/* Takes `prompt`. */
static void expect_answer(json_t *prompt, const char *typed, const char *expected)
{
    json_t *value = question_interpret(prompt, typed, strlen(typed));
    char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT);
    assert_string_equal(text, expected);
    free(text);
    json_decref(value);
    json_decref(prompt);
}

static json_t *with_options(const char *kind)
{
    return json_pack("{ss s[s s s]}", "kind", kind, "options", "North", "3", "South, East");
}

static void a_choice_is_a_name_or_a_position(void **state)
{
    expect_answer(with_options("choice"), " north ", "\"North\"");
    expect_answer(with_options("choice"), "1", "\"North\"");
    expect_answer(with_options("choice"), "3", "\"3\"");
    expect_answer(with_options("choice"), "0", "\"0\"");
    expect_answer(with_options("choice"), "West", "\"West\"");
}

static void several_choices_have_commas_between(void **state)
{
    expect_answer(with_options("multi"), "north, 2", "[\"North\",\"3\"]");
    expect_answer(with_options("multi"), "South, East", "[\"South, East\"]");
    expect_answer(with_options("multi"), "", "[]");
}

static void each_kind_gives_its_type(void **state)
{
    expect_answer(json_pack("{ss}", "kind", "confirm"), "Y", "true");
    expect_answer(json_pack("{ss}", "kind", "confirm"), "maybe", "\"maybe\"");
    expect_answer(json_pack("{ss}", "kind", "number"), "12", "12");
    expect_answer(json_pack("{ss}", "kind", "number"), ".5", "0.5");
    expect_answer(json_pack("{ss}", "kind", "number"), "nan", "\"nan\"");
    expect_answer(json_pack("{ss}", "kind", "text"), " 12 ", "\" 12 \"");
    expect_answer(json_pack("{ss si}", "kind", "number", "default", 4), "", "4");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_choice_is_a_name_or_a_position),
        cmocka_unit_test(several_choices_have_commas_between),
        cmocka_unit_test(each_kind_gives_its_type),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
