#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/requests.h"

static void a_refusal_names_the_field(void **state)
{
    static const char *const CASES[][2] = {
        {"[]", "A JSON object is needed."},
        {"{'type':'close','session':'s'}", "`id` is required."},
        {"{'type':'fly','id':'a'}", "There is no request of type `fly`."},
        {"{'type':'close','id':'a','session':'a:b'}", "`session` must be 1 to 64 letters, digits, _ or -."},
        {"{'type':'close','id':'a','session':'a\\u0000'}",
         "`session` must be 1 to 64 letters, digits, _ or -."},
        {"{'type':'execute','id':'a','session':'s','code':7}", "`code` must be a string."},
        {"{'type':'create','id':'a','env':{'A':'\\u0000'}}", "`env.A` must not hold a NUL character."},
        {"{'type':'create','id':'a','limits':{'processes':0}}", "`limits.processes` must be at least 1."},
        {"{'type':'create','id':'a','mounts':[{'path':'/a'}]}", "`mounts[0].host_path` is required."},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        char *text = memory_copy(CASES[i][0], strlen(CASES[i][0]));
        for (char *quote; (quote = strchr(text, '\''));)
            *quote = '"';
        struct failure failure;
        json_t *request = json_parse(text, strlen(text), &failure);
        assert_null(request_check(request, &failure));
        assert_string_equal(failure.message, CASES[i][1]);
        json_decref(request);
        free(text);
    }
}

static void a_client_cannot_say_who_it_is(void **state)
{
    json_t *request = json_pack("{ss ss ss sf sn s{}}", "type", "attach", "id", "a", "session", "s", "after",
                                3.0, "incarnation", "by");
    json_t *expected = json_pack("{ss ss ss si}", "type", "attach", "id", "a", "session", "s", "after", 3);
    struct failure failure;
    assert_non_null(request_check(request, &failure));
    assert_true(json_equal(request, expected));
    json_decref(expected);
    json_decref(request);
}

static void code_past_the_limit_is_too_large(void **state)
{
    char *code = memset(memory_new(CODE_MAX_BYTES + 1), '#', CODE_MAX_BYTES + 1);
    for (size_t extra = 0; extra <= 1; extra++) {
        json_t *request = json_pack("{ss ss ss ss%}", "type", "execute", "id", "a", "session", "s", "code",
                                    code, CODE_MAX_BYTES + extra);
        struct failure failure = {0};
        request_check(request, &failure);
        assert_int_equal(failure.code, extra == 0 ? FAILURE_NONE : FAILURE_TOO_LARGE);
        json_decref(request);
    }
    free(code);
}

static void every_request_and_field_is_described(void **state)
{
    for (const struct request_type *type = request_types; type->name; type++) {
        assert_ptr_equal(request_type_find(type->name), type);
        assert_non_null(type->description);
        assert_int_not_equal(type->scopes, 0);
        for (const struct field *field = type->fields; field->name; field++)
            assert_non_null(field->description);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_refusal_names_the_field),
        cmocka_unit_test(a_client_cannot_say_who_it_is),
        cmocka_unit_test(code_past_the_limit_is_too_large),
        cmocka_unit_test(every_request_and_field_is_described),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
