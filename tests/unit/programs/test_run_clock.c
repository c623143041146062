/* Which time counts against a program's limit. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "worker/programs/run_clock.h"

static void waiting_for_a_cpu_does_not_count_and_sleeping_does(void **unused)
{
    struct run_clock clock = {0};
    run_clock_advance(&clock, 1000, 100, false);
    assert_int_equal(clock.counted_ms, 100);
    run_clock_advance(&clock, 1500, 100, true);
    assert_int_equal(clock.counted_ms, 600);
}

static void many_cpus_count_no_more_than_the_time_that_has_passed(void **unused)
{
    struct run_clock clock = {0};
    run_clock_advance(&clock, 100, 400, false);
    assert_int_equal(clock.counted_ms, 100);
}

static void cpu_time_that_was_missed_once_is_not_counted_twice(void **unused)
{
    struct run_clock clock = {0};
    run_clock_advance(&clock, 1000, 300, false);
    run_clock_advance(&clock, 2000, 100, false);
    run_clock_advance(&clock, 3000, 350, false);
    assert_int_equal(clock.counted_ms, 350);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(waiting_for_a_cpu_does_not_count_and_sleeping_does),
        cmocka_unit_test(many_cpus_count_no_more_than_the_time_that_has_passed),
        cmocka_unit_test(cpu_time_that_was_missed_once_is_not_counted_twice),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
