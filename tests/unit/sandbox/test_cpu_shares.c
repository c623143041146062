#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>

#include "kernelgate/buffer.h"
#include "worker/launcher/cpu_shares.h"

/* `threads` lists the demands. `expected` lists their ranges as FIRST-LAST, the largest demand's first. */
static void assert_division(struct cpu_range all, const char *threads, const char *expected)
{
    struct cpu_demand demands[16];
    size_t count = 0;
    for (char *at = (char *)threads; *at != '\0';)
        demands[count++] = (struct cpu_demand){strtod(at, &at)};
    cpu_shares_divide(demands, count, all);
    struct buffer ranges = {0};
    for (size_t i = 0; i < count; i++)
        buffer_printf(&ranges, "%s%d-%d", i > 0 ? " " : "", demands[i].range.first,
                      demands[i].range.first + demands[i].range.count - 1);
    assert_string_equal(ranges.data, expected);
    buffer_free(&ranges);
}

static void nobody_is_confined_without_need(void **state)
{
    assert_division((struct cpu_range){0, 8}, "200", "0-7");
    assert_division((struct cpu_range){0, 8}, "6 1 1", "0-7 0-7 0-7");
    assert_division((struct cpu_range){0, 2}, "1 2 1 1 2", "0-1 0-1 0-1 0-1 0-1");
    assert_division((struct cpu_range){0, 1}, "200 1", "0-0 0-0");
}

static void a_large_demand_gets_all_that_the_small_ones_leave(void **state)
{
    assert_division((struct cpu_range){0, 2}, "1 20", "0-0 0-1");
    assert_division((struct cpu_range){0, 64}, "1 640 3", "0-59 0-63 0-63");
    assert_division((struct cpu_range){0, 64}, "0.3 640", "0-62 0-63");
    assert_division((struct cpu_range){4, 4}, "1 20", "4-6 4-7");
}

static void large_demands_get_equal_parts_whatever_their_size(void **state)
{
    assert_division((struct cpu_range){0, 2}, "4 200", "0-0 1-1");
    assert_division((struct cpu_range){0, 9}, "1 16 200", "0-3 4-7 0-8");
}

static void with_too_few_cpus_the_largest_crowd_each_other(void **state)
{
    assert_division((struct cpu_range){0, 2}, "200 200 200 1", "0-0 0-0 0-0 0-1");
    assert_division((struct cpu_range){0, 2}, "200 4 1", "0-0 0-1 0-1");
    assert_division((struct cpu_range){0, 2}, "4 4 4 4", "0-0 0-0 1-1 1-1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nobody_is_confined_without_need),
        cmocka_unit_test(a_large_demand_gets_all_that_the_small_ones_leave),
        cmocka_unit_test(large_demands_get_equal_parts_whatever_their_size),
        cmocka_unit_test(with_too_few_cpus_the_largest_crowd_each_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
