/* What follows from each measurement of a sandbox's disk use. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "worker/launcher/disk_limit.h"

/* The limit is 10 MB. */
static enum disk_action measure(struct disk_limit *state, int64_t kb, enum disk_occasion occasion)
{
    return disk_limit_step(state, kb * 1000, 10000000, occasion);
}

static void a_cell_that_passes_the_limit_is_killed_and_the_next_may_clean_up(void **unused)
{
    struct disk_limit state = {0};
    assert_int_equal(measure(&state, 10000, DISK_DURING_CELL), DISK_ALLOW);
    assert_int_equal(measure(&state, 11000, DISK_DURING_CELL), DISK_KILL_ALL);
    assert_int_equal(measure(&state, 15000, DISK_WHILE_IDLE), DISK_ALLOW); /* Written before the kill. */
    assert_int_equal(measure(&state, 15010, DISK_DURING_CELL), DISK_ALLOW);
    assert_int_equal(measure(&state, 15010, DISK_AFTER_CELL), DISK_REPORT);
    assert_int_equal(state.overruns, 1);
    assert_int_equal(measure(&state, 9000, DISK_AFTER_CELL), DISK_ALLOW);
    assert_int_equal(state.overruns, 0);
}

static void deleting_a_part_gives_no_room_to_grow_again(void **unused)
{
    struct disk_limit state = {0};
    assert_int_equal(measure(&state, 20000, DISK_AFTER_CELL), DISK_KILL_ALL_BUT_KERNEL);
    assert_int_equal(measure(&state, 12000, DISK_DURING_CELL), DISK_ALLOW);
    assert_int_equal(measure(&state, 13000, DISK_DURING_CELL), DISK_KILL_ALL);
    assert_int_equal(state.overruns, 2);
}

static void an_idle_kernel_is_spared_once_for_each_time_over_the_limit(void **unused)
{
    struct disk_limit state = {0};
    for (int round = 0; round < 2; round++) {
        assert_int_equal(measure(&state, 11000, DISK_WHILE_IDLE), DISK_KILL_ALL_BUT_KERNEL);
        assert_int_equal(measure(&state, 11000, DISK_WHILE_IDLE), DISK_ALLOW);
        assert_int_equal(measure(&state, 12000, DISK_WHILE_IDLE), DISK_KILL_ALL);
        assert_int_equal(measure(&state, 0, DISK_WHILE_IDLE), DISK_ALLOW);
    }
}

static enum disk_action measure_shared(struct disk_limit *state, int64_t kb, enum disk_occasion occasion,
                                       int64_t written_kb)
{
    return disk_limit_step_shared(state, kb * 1000, 10000000, occasion, written_kb * 1000);
}

static void in_a_workspace_the_writer_is_stopped_and_a_bystander_is_not(void **unused)
{
    struct disk_limit writer = {0}, bystander = {0};
    assert_int_equal(measure_shared(&bystander, 11000, DISK_DURING_CELL, 1), DISK_ALLOW);
    assert_int_equal(measure_shared(&writer, 12000, DISK_DURING_CELL, 12000), DISK_KILL_ALL);
    assert_int_equal(measure_shared(&bystander, 13000, DISK_DURING_CELL, 1), DISK_ALLOW);
    assert_int_equal(measure_shared(&bystander, 13000, DISK_AFTER_CELL, 0), DISK_ALLOW);
    assert_int_equal(measure_shared(&bystander, 14000, DISK_DURING_CELL, 1000), DISK_KILL_ALL);
}

static void taking_room_without_writing_is_named_and_in_the_end_stopped(void **unused)
{
    struct disk_limit state = {0};
    assert_int_equal(measure_shared(&state, 11000, DISK_AFTER_CELL, 0), DISK_REPORT);
    int64_t kb = 12000;
    while (measure_shared(&state, kb, DISK_DURING_CELL, 0) == DISK_ALLOW && kb < 99000)
        kb += 1000;
    assert_int_equal(kb, 19000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cell_that_passes_the_limit_is_killed_and_the_next_may_clean_up),
        cmocka_unit_test(deleting_a_part_gives_no_room_to_grow_again),
        cmocka_unit_test(an_idle_kernel_is_spared_once_for_each_time_over_the_limit),
        cmocka_unit_test(in_a_workspace_the_writer_is_stopped_and_a_bystander_is_not),
        cmocka_unit_test(taking_room_without_writing_is_named_and_in_the_end_stopped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
