#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "kernelgate/json.h"
#include "kernelgate/long_numbers.h"

#define LONG "123456789012345678901"

static void expect_text(const char *text, const char *holder, const char *expected)
{
    json_t *message = long_numbers_parse_answer(text, strlen(text), holder);
    if (expected)
        assert_string_equal(json_get_text(holder ? json_object_get(message, holder) : message, "value_json"),
                            expected);
    else
        assert_null(message);
    json_decref(message);
}

static void only_the_answer_s_own_value_becomes_text(void **state)
{
    expect_text(" { \"a\": \"value\", \"b\": {\"value\": 1}, \"value\" : -" LONG " }", NULL, "-" LONG);
    expect_text("{\"value\":[\"]\\\"\",{\"n\":" LONG "}],\"z\":1}", NULL, "[\"]\\\"\",{\"n\":" LONG "}]");
    expect_text("{\"value\":1,\"content\":{\"value\":" LONG "}}", "content", LONG);
    expect_text("{\"arguments\":{\"content\":{\"value\":" LONG "}}}", "content", NULL);
    expect_text("{\"value\":1,\"other\":" LONG "}", NULL, NULL);
    expect_text("{\"value\":" LONG "x}", NULL, NULL);
}

static void a_message_that_is_cut_short_is_refused(void **state)
{
    static const char whole[] =
        "{\"arguments\":{\"a\":[1]},\"content\": {\"value\": [" LONG ",\"a\\\\\"]},\"value\":1}";
    for (size_t size = 1; size < strlen(whole); size++) {
        char *cut = memcpy(malloc(size), whole, size); /* With no NUL, so that ASan sees a read too far. */
        assert_null(long_numbers_parse_answer(cut, size, "content"));
        assert_null(long_numbers_parse_answer(cut, size, NULL));
        free(cut);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_answer_s_own_value_becomes_text),
        cmocka_unit_test(a_message_that_is_cut_short_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
