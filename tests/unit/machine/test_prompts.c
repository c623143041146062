/* Questions, answers and approval. */
#include "tests/unit/machine/story.h"

static void answers_are_checked_against_the_kind(void **state)
{
    static const char *const cases[][4] = {
        {"{'question':'?'}", "{'value':3}", "{'value':''}", "''"},
        {"{'kind':'number'}", "{'value':'3'}", "{'value':3.0}", "3"},
        {"{'kind':'confirm'}", "{}", "{'value':false}", "false"},
        {"{'kind':'choice','options':['a']}", "{'value':'b'}", "{'value':'a'}", "'a'"},
        {"{'options':['a']}", "{'value':0}", "{'value':'b'}", "'b'"},
        {"{'kind':'multi','options':['a','b']}", "{'value':['a','a']}", "{'value':['b','a']}", "['b','a']"},
        {"{'kind':'tool'}", "{'value':1,'decline':true}", "{}", "null"},
    };
    begin_cell("{'id':'a'}");
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        kernel_asks(cases[i][0]);
        assert_int_equal(send_request(machine_answer, cases[i][1]), FAILURE_BAD_REQUEST);
        assert_int_equal(send_request(machine_answer, cases[i][2]), 0);
        assert_true(last_has("kernel got", NULL, cases[i][3]));
        assert_int_equal(send_request(machine_answer, cases[i][2]), FAILURE_CONFLICT);
    }
    assert_int_equal(send_request(machine_answer, "{'prompt':'unheard-of','value':''}"), FAILURE_NOT_FOUND);
}

static void a_secret_reaches_only_the_kernel(void **state)
{
    begin_cell("{'id':'a'}");
    kernel_asks("{'kind':'secret','default':'hunter2'}");
    send_request(machine_answer, "{'value':'hunter2'}");
    assert_true(last_has("kernel got", NULL, "'hunter2'"));
    assert_null(json_object_get(json_object_get(story.last, "ask_user"), "default"));
    assert_null(json_object_get(json_object_get(story.last, "answered"), "value"));
}

static void a_request_s_prompt_outlives_cells_and_times_out(void **state)
{
    send_request(machine_ask_user, "{'id':'q','question':'?','default':'no','timeout_s':9}");
    send_request(machine_execute, "{'id':'a'}");
    send_request(machine_interrupt, "{}");
    machine_abort(story.machine, story.now, "Restarted.");
    expect("ask_user:text queued:a started:a RUN SIGINT error:a:KeyboardInterrupt done:a:interrupted");
    pass_ms(9000, true);
    expect("answered:timeout");
    assert_true(last_has("answered", "value", "'no'"));
}

static void a_kernel_cannot_ask_for_approval_or_without_bound(void **state)
{
    begin_cell("{'id':'a'}");
    kernel_asks("{'kind':'approval'}");
    expect("ANSWER:declined");
    for (int i = 0; i < MACHINE_MAX_PROMPTS; i++)
        kernel_asks("{}");
    skip_trace();
    kernel_asks("{}");
    expect("ANSWER:declined");
}

static void only_an_unrelated_token_approves(void **state)
{
    send_request(machine_execute, "{'id':'a','caller':{'approval':true},'dependencies':['six']}");
    expect("queued:a ask_user:a:approval");
    assert_int_equal(send_request(machine_answer, "{'value':true}"), FAILURE_FORBIDDEN);
    assert_int_equal(
        send_request(
            machine_answer,
            "{'value':true,'by':{'token_id':'child'},'caller':{'scopes':31,'lineage':['child','agent']}}"),
        FAILURE_FORBIDDEN);
    assert_int_equal(
        send_request(machine_answer, "{'value':true,'by':{'token_id':'person'},'caller':{'scopes':7}}"),
        FAILURE_FORBIDDEN);
    expect("");
    send_request(machine_answer, "{'value':true,'by':{'token_id':'person'},'caller':{'scopes':8}}");
    expect("answered:a:answered started:a INSTALL");
    machine_installed(story.machine, story.now, NULL);
    expect("RUN");
}

static void a_denied_execution_lets_the_next_one_run(void **state)
{
    begin_cell("{'id':'a','caller':{'approval':true}}");
    begin_cell("{'id':'b'}");
    send_request(machine_answer, "{'decline':true}");
    expect("answered:a:declined done:a:denied started:b RUN");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORY(answers_are_checked_against_the_kind),
        STORY(a_secret_reaches_only_the_kernel),
        STORY(a_request_s_prompt_outlives_cells_and_times_out),
        STORY(a_kernel_cannot_ask_for_approval_or_without_bound),
        STORY(only_an_unrelated_token_approves),
        STORY(a_denied_execution_lets_the_next_one_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
