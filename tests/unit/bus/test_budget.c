#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "common/bus/worker/budget.h"

static void a_log_keeps_its_limit_and_little_more(void **state)
{
    struct log_budget budget;
    struct log_account log;
    log_budget_init(&budget, 1000000);
    log_account_init(&log, "ann", 8000);
    for (int64_t seq = 1; seq <= 1000; seq++) {
        log_account_add(&budget, &log, seq, 100);
        if (seq > 100) {
            assert_in_range(log.bytes, 8000, 9000);
            assert_int_equal(log.bytes, (seq - log.first_seq + 1) * 100);
        }
    }
    log_account_trim(&budget, &log, 0);
    assert_int_equal(budget.bytes, 0);
}

static void the_budget_takes_from_the_oldest_but_spares_the_newest_event(void **state)
{
    struct log_budget budget;
    struct log_account old, new;
    log_budget_init(&budget, 1000);
    log_account_init(&old, "ann", 5000);
    log_account_init(&new, "ann", 5000);
    log_account_add(&budget, &old, 7, 600);
    assert_null(log_budget_trim(&budget));

    log_account_add(&budget, &new, 1, 2000);
    assert_ptr_equal(log_budget_trim(&budget), &old);
    assert_int_equal(old.first_seq, 8);
    assert_null(log_budget_trim(&budget));
    assert_int_equal(new.bytes, 2000);
    log_account_trim(&budget, &new, 0);
}

static void the_heaviest_user_pays_even_with_newer_logs(void **state)
{
    struct log_budget budget;
    struct log_account modest, greedy[2];
    log_budget_init(&budget, 1000);
    log_account_init(&modest, "ann", 5000);
    log_account_add(&budget, &modest, 1, 450);
    for (int i = 0; i < 2; i++) {
        log_account_init(&greedy[i], "bob", 5000);
        log_account_add(&budget, &greedy[i], 1, 400);
    }
    assert_ptr_equal(log_budget_trim(&budget), &greedy[0]);
    assert_null(log_budget_trim(&budget));

    log_account_add(&budget, &greedy[0], 2, 3000);
    assert_ptr_equal(log_budget_trim(&budget), &greedy[1]);
    assert_null(log_budget_trim(&budget));
    assert_int_equal(modest.bytes, 450);
    log_account_trim(&budget, &modest, 0);
    log_account_trim(&budget, &greedy[0], 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_log_keeps_its_limit_and_little_more),
        cmocka_unit_test(the_heaviest_user_pays_even_with_newer_logs),
        cmocka_unit_test(the_budget_takes_from_the_oldest_but_spares_the_newest_event)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
