#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "kernelgate/memory.h"
#include "kernelgate/shares.h"
#include "kernelgate/text.h"

static void test_each_newcomer_finds_room(void **state)
{
    struct shares shares = {0};
    struct holding holdings[200] = {0}, *next = holdings;
    const char *users[] = {"a", "b", "c", "d"};
    size_t expected[] = {100, 50, 25, 12};
    for (size_t i = 0; i < COUNT_OF(users); i++) {
        while (shares_have_room(&shares, users[i], 1, 100))
            shares_add(&shares, next++, users[i], 1);
        assert_int_equal(shares_held_by(&shares, users[i]), expected[i]);
    }
    assert_ptr_equal(shares_find_surplus(&shares, 99), &holdings[0]);
    assert_null(shares_find_surplus(&shares, 100));
    holding_renew(&holdings[0]);
    assert_ptr_equal(shares_find_surplus(&shares, 0), &holdings[1]);

    for (size_t i = 0; i < COUNT_OF(holdings); i++)
        holding_remove(&holdings[i]);
    assert_int_equal(shares.total, 0);
    assert_true(shares_have_room(&shares, "a", 100, 100));
    assert_false(shares_have_room(&shares, "a", 101, 100));
}

static bool is_other(const char *user, void *passed_over)
{
    return !text_equal(user, passed_over);
}

static void test_users_take_turns(void **state)
{
    struct shares shares = {0};
    struct holding holdings[5] = {0};
    const char *users[] = {"a", "a", "a", "b", "c"};
    for (size_t i = 0; i < COUNT_OF(users); i++)
        shares_add(&shares, &holdings[i], users[i], 1);

    size_t order[] = {0, 4, 1, 2};
    for (size_t i = 0; i < COUNT_OF(order); i++) {
        assert_ptr_equal(shares_next_turn(&shares, is_other, "b"), &holdings[order[i]]);
        holding_remove(&holdings[order[i]]);
    }
    assert_null(shares_next_turn(&shares, is_other, "b"));
    assert_ptr_equal(shares_next_turn(&shares, is_other, "a"), &holdings[3]);
    holding_remove(&holdings[3]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_each_newcomer_finds_room),
                                       cmocka_unit_test(test_users_take_turns)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
