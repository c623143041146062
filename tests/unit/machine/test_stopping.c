/* Interrupts, timeouts and the kernel's death. */
#include "tests/unit/machine/story.h"

static void a_cell_that_took_the_interrupt_may_clean_up(void **state)
{
    begin_cell("{'id':'a'}");
    send_request(machine_interrupt, "{}");
    machine_interrupt_taken(story.machine);
    pass_ms(600000, true);
    cell_ends("ok");
    expect("SIGINT done:a:ok");
}

static void stuck_native_code_is_killed_if_a_standby_is_current(void **state)
{
    begin_cell("{'id':'a'}");
    send_request(machine_interrupt, "{}");
    pass_ms(1999, true);
    expect("SIGINT");
    pass_ms(1, true);
    cell_ends("ok"); /* Too late: the kill undoes it. */
    expect("KILL");
    kernel_dies(true, NULL);
    expect("error:a:KeyboardInterrupt done:a:interrupted");
    assert_true(last_has("done", "variables", "'rolled_back'"));
}

static void after_ten_seconds_of_work_it_takes_a_second_interrupt(void **state)
{
    begin_cell("{'id':'a'}");
    pass_ms(10001, true);
    send_request(machine_interrupt, "{}");
    pass_ms(600000, true);
    expect("SIGINT stream:a");
    send_request(machine_interrupt, "{}");
    kernel_dies(true, NULL);
    expect("KILL error:a:KeyboardInterrupt done:a:interrupted");
}

static void the_grace_does_not_count_as_work(void **state)
{
    begin_cell("{'id':'a'}");
    pass_ms(10000, true);
    send_request(machine_interrupt, "{}");
    pass_ms(2000, true);
    expect("SIGINT KILL");
}

static void a_timeout_kills_a_long_cell_that_one_interrupt_spared(void **state)
{
    begin_cell("{'id':'a','timeout_s':60}");
    pass_ms(30000, true);
    send_request(machine_interrupt, "{}");
    pass_ms(32000, true);
    kernel_dies(true, NULL);
    expect("SIGINT stream:a SIGINT KILL error:a:TimeoutError done:a:timeout");
}

static void without_a_standby_it_takes_a_second_interrupt(void **state)
{
    begin_cell("{'id':'a'}");
    send_request(machine_interrupt, "{}");
    send_request(machine_interrupt, "{}");
    pass_ms(60000, false);
    expect("SIGINT SIGINT stream:a");
    send_request(machine_interrupt, "{}");
    kernel_dies(false, NULL);
    expect("KILL error:a:KeyboardInterrupt done:a:interrupted");
    assert_true(last_has("done", "variables", "'lost'"));
}

static void a_timeout_kills_even_a_cell_that_catches_it(void **state)
{
    begin_cell("{'id':'a','timeout_s':5}");
    pass_ms(5000, false);
    machine_interrupt_taken(story.machine);
    pass_ms(2000, false);
    kernel_dies(false, NULL);
    expect("SIGINT KILL error:a:TimeoutError done:a:timeout");
}

static void a_fallback_timeout_yields_to_the_session_s_own(void **state)
{
    begin_cell("{'id':'a','fallback_timeout_s':300}");
    assert_int_equal(machine_deadline(story.machine), story.now.ms + 300000);
    machine_free(story.machine);
    story.machine =
        machine_new(&(struct machine_config){.session = "s", .incarnation = "abc", .timeout_s = 2});
    machine_set_available(story.machine, story.now, true);
    begin_cell("{'id':'a','fallback_timeout_s':300}");
    assert_int_equal(machine_deadline(story.machine), story.now.ms + 2000);
}

static void waiting_for_a_person_stops_the_clock_and_a_tool_does_not(void **state)
{
    begin_cell("{'id':'a','timeout_s':5}");
    pass_ms(3000, true);
    kernel_asks("{'question':'?'}");
    pass_ms(3600000, true);
    send_request(machine_answer, "{'value':'x'}");
    kernel_asks("{'kind':'tool','name':'f'}");
    pass_ms(1999, true);
    expect("ask_user:a:text answered:a:answered ANSWER:answered ask_user:a:tool");
    pass_ms(1, true);
    cell_ends("interrupted");
    expect("SIGINT answered:a:cancelled ANSWER:cancelled done:a:timeout");
}

static void a_thread_s_prompt_stops_the_clock_unless_the_cell_sleeps(void **state)
{
    begin_cell("{'id':'a','timeout_s':5}");
    pass_ms(1000, true);
    kernel_asks("{'question':'?','thread':true}");
    pass_ms(600000, true);
    story.sleeping = true;
    pass_ms(3999, true);
    expect("ask_user:a:text");
    pass_ms(1, true);
    expect("SIGINT answered:a:cancelled ANSWER:cancelled");
}

static void an_interrupt_ends_an_install(void **state)
{
    begin_cell("{'id':'a','dependencies':['six']}");
    send_request(machine_interrupt, "{}");
    expect("CANCEL error:a:KeyboardInterrupt done:a:interrupted");
    assert_true(last_has("done", "variables", "'kept'"));
}

static void a_rollback_names_the_undone_executions_but_not_its_own(void **state)
{
    begin_cell("{'id':'a'}");
    kernel_dies(true, "earlier");
    expect("error:a:KernelCrashed done:a:crashed");
    assert_true(last_has("done", "undone", "['earlier']"));
    begin_cell("{'id':'b'}");
    kernel_dies(true, "b");
    assert_null(json_object_get(json_object_get(story.last, "done"), "undone"));
}

static void a_death_between_cells_is_told_to_the_next_one(void **state)
{
    kernel_dies(false, NULL);
    send_request(machine_execute, "{'id':'a'}");
    expect("status:ready queued:a");
    machine_set_available(story.machine, story.now, true);
    expect("started:a stream:a RUN");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORY(a_cell_that_took_the_interrupt_may_clean_up),
        STORY(stuck_native_code_is_killed_if_a_standby_is_current),
        STORY(after_ten_seconds_of_work_it_takes_a_second_interrupt),
        STORY(the_grace_does_not_count_as_work),
        STORY(a_timeout_kills_a_long_cell_that_one_interrupt_spared),
        STORY(without_a_standby_it_takes_a_second_interrupt),
        STORY(a_timeout_kills_even_a_cell_that_catches_it),
        STORY(a_fallback_timeout_yields_to_the_session_s_own),
        STORY(waiting_for_a_person_stops_the_clock_and_a_tool_does_not),
        STORY(a_thread_s_prompt_stops_the_clock_unless_the_cell_sleeps),
        STORY(an_interrupt_ends_an_install),
        STORY(a_rollback_names_the_undone_executions_but_not_its_own),
        STORY(a_death_between_cells_is_told_to_the_next_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
