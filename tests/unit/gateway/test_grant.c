/* What a token made from another may be. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "gateway/auth/grant.h"

static int derive(struct caller *made, const struct caller *maker, const char *id, const char *options_text)
{
    struct failure failure;
    json_t *options = json_loads(options_text, 0, NULL);
    assert_non_null(options);
    int code = grant_derive(made, maker, options, id, 1000, &failure);
    json_decref(options);
    return code;
}

static void no_scope_is_gained_without_admin(void **state)
{
    for (unsigned held = 1; held < SCOPE_ADMIN; held++) {
        for (unsigned asked = 1; asked <= SCOPE_ALL; asked++) {
            struct caller made, maker = caller_make("user", "maker", held);
            struct failure failure;
            json_t *options = json_pack("{so}", "scopes", scopes_to_json(asked));
            assert_int_equal(grant_derive(&made, &maker, options, "made", 0, &failure),
                             (asked & ~held) != 0 ? FAILURE_FORBIDDEN : 0);
            json_decref(options);
        }
    }
}

static void restrictions_pass_down_a_chain_of_bounded_length(void **state)
{
    struct caller admin = caller_make("operator", "operator", SCOPE_ALL), first, made;
    assert_int_equal(
        derive(
            &first, &admin, "t1",
            "{\"user\":\"u\",\"scopes\":[\"watch\"],\"session\":\"s\",\"approval\":true,\"expires_in_s\":1}"),
        0);
    struct caller maker = first;
    for (int depth = 2; depth < LINEAGE_MAX; depth++) {
        char id[TOKEN_ID_SIZE];
        snprintf(id, sizeof id, "t%d", depth);
        assert_int_equal(
            derive(&made, &maker, id, "{\"scopes\":[\"watch\"],\"approval\":false,\"expires_in_s\":9}"), 0);
        assert_string_equal(made.session, "s");
        assert_true(made.approval && made.expires_at_ms == 2000);
        assert_true(grant_may_manage(&first, &made) && !grant_may_manage(&made, &first));

        json_t *stored = caller_to_json(&made);
        assert_true(caller_from_json(&maker, stored));
        assert_memory_equal(maker.lineage, made.lineage, sizeof made.lineage);
        json_decref(stored);
    }
    assert_int_equal(derive(&made, &maker, "deep", "{\"scopes\":[\"watch\"]}"), FAILURE_FORBIDDEN);
}

static void a_restriction_cannot_be_escaped_by_making_tokens(void **state)
{
    struct caller admin = caller_make("operator", "operator", SCOPE_ALL), made, again;
    assert_int_equal(derive(&made, &admin, "a", "{\"scopes\":[\"admin\"],\"session\":\"s\"}"),
                     FAILURE_FORBIDDEN);
    assert_int_equal(derive(&made, &admin, "a", "{\"scopes\":[\"admin\"],\"approval\":true}"),
                     FAILURE_FORBIDDEN);
    assert_int_equal(derive(&made, &admin, "a", "{\"scopes\":[\"execute\"],\"delegated\":true}"), 0);
    assert_int_equal(derive(&again, &made, "b", "{\"scopes\":[\"execute\"]}"), FAILURE_FORBIDDEN);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_scope_is_gained_without_admin),
        cmocka_unit_test(restrictions_pass_down_a_chain_of_bounded_length),
        cmocka_unit_test(a_restriction_cannot_be_escaped_by_making_tokens),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
