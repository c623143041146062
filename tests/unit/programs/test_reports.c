#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <unistd.h>

#include <cmocka.h>

#include "worker/programs/internal.h"

static void a_huge_peak_is_over_the_limit_and_does_not_wrap_round(void **state)
{
    static struct slot slot; /* The loop keeps the handles of both. */
    static struct run run;
    slot.runner = &(struct runner){.loop = uv_default_loop()};
    assert_int_equal(uv_timer_init(uv_default_loop(), &slot.timer), 0);
    run = (struct run){.slot = &slot,
                       .stage = RUN_STOPPING,
                       .measuring_disk = true,
                       .pipes = {{.fd = -1}, {.fd = -1}},
                       .limits = {.processes = 8, .memory_bytes = MB, .disk_bytes = MB}};
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    for (size_t i = 0; i < 2; i++)
        assert_int_equal(uv_poll_init(uv_default_loop(), &run.pipes[i].poll, ends[i]), 0);
    run_on_report(&run, "ended 0 9223372036854775807 9223372036854775807 0 0 0");
    assert_int_equal(run.passed, LIMIT_MEMORY);
    assert_true(run.cpu_ms > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_huge_peak_is_over_the_limit_and_does_not_wrap_round)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
