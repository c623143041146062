/* The order of executions, and their ids. */
#include "tests/unit/machine/story.h"
#include "worker/machine/ledger.h"

static void code_starts_only_once_queued_is_stored(void **state)
{
    story.stores_at_once = false;
    send_request(machine_execute, "{'id':'a'}");
    send_request(machine_execute, "{'id':'b'}");
    expect("queued:a queued:b");
    machine_stored(story.machine, story.now, 1);
    expect("started:a RUN");
    cell_ends("ok");
    expect("done:a:ok");
    machine_stored(story.machine, story.now, 2);
    expect("started:b RUN");
}

static void an_id_takes_effect_once(void **state)
{
    begin_cell("{'id':'a'}");
    send_request(machine_execute, "{'id':'a'}");
    assert_true(last_has("ok", NULL, "{'duplicate':true,'seq':1}"));
    cell_ends("ok");
    send_request(machine_execute, "{'id':'a'}");
    assert_true(json_equal(json_object_get(json_object_get(story.last, "ok"), "done"),
                           json_object_get(story.last, "done")));
    assert_int_equal(send_request(machine_execute, "{'id':'a','code':'2'}"), FAILURE_CONFLICT);
    assert_int_equal(send_request(machine_ask_user, "{'id':'a','question':'1'}"), FAILURE_CONFLICT);
    expect("done:a:ok");
}

static void the_last_ten_thousand_ids_are_remembered(void **state)
{
    for (int i = 0; i <= LEDGER_SIZE; i++) {
        execute_numbered(i);
        cell_ends("ok");
    }
    assert_false(machine_knows_id(story.machine, "e0"));
    assert_true(machine_knows_id(story.machine, "e1"));
}

static void a_full_queue_refuses_and_recovers(void **state)
{
    for (int i = 0; i <= MACHINE_MAX_WAITING; i++)
        assert_int_equal(execute_numbered(i), 0);
    assert_int_equal(execute_numbered(-1), FAILURE_RATE_LIMITED);
    cell_ends("ok");
    assert_int_equal(execute_numbered(-1), 0);
}

static void stop_on_error_cancels_only_what_already_waits(void **state)
{
    begin_cell("{'id':'a','stop_on_error':true}");
    begin_cell("{'id':'b'}");
    cell_ends("error");
    send_request(machine_execute, "{'id':'c'}");
    expect("done:a:error done:b:cancelled queued:c started:c RUN");
}

static void an_interrupt_can_name_one_execution(void **state)
{
    begin_cell("{'id':'a'}");
    begin_cell("{'id':'b'}");
    begin_cell("{'id':'c'}");
    send_request(machine_interrupt, "{'execution':'b'}");
    expect("done:b:cancelled");
    send_request(machine_interrupt, "{'keep_queue':true}");
    expect("SIGINT");
    send_request(machine_interrupt, "{}");
    expect("done:c:cancelled SIGINT");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORY(code_starts_only_once_queued_is_stored),        STORY(an_id_takes_effect_once),
        STORY(the_last_ten_thousand_ids_are_remembered),      STORY(a_full_queue_refuses_and_recovers),
        STORY(stop_on_error_cancels_only_what_already_waits), STORY(an_interrupt_can_name_one_execution),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
