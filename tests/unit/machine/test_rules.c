/* Stories of one session, on a fake clock. Each compares a trace of what the machine decided. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "kernelgate/json.h"
#include "kernelgate/text.h"
#include "worker/machine/ledger.h"
#include "worker/machine/machine.h"

typedef json_t *rule(struct machine *machine, struct moment now, json_t *request, struct failure *failure);

static struct machine *machine;
static struct moment now;
static struct buffer trace;
static json_t *last; /* The latest event of each type, and the latest `ok`. */
static bool stores_at_once;

static void note(const char *word, const char *first, const char *second)
{
    buffer_printf(&trace, "%s%s%s%s%s%s", trace.size ? " " : "", word, first ? ":" : "", first ? first : "",
                  second ? ":" : "", second ? second : "");
}

static void note_event(json_t *event)
{
    static const char *const details[] = {"status", "outcome", "kind", "ename", "state", NULL};
    const char *type = json_get_text(event, "type"), *detail = NULL;
    for (size_t i = 0; details[i] && !detail; i++)
        detail = json_get_text(event, details[i]);
    note(type, json_get_text(event, "execution"), detail);
    json_object_set(last, type, event);
}

/* Plays the part of a log that stores, and a folder that is measured, with no delay. */
static void settle(void)
{
    static const char *const words[] = {[EFFECT_INSTALL] = "INSTALL",  [EFFECT_CANCEL_INSTALL] = "CANCEL",
                                        [EFFECT_RUN] = "RUN",          [EFFECT_INTERRUPT] = "SIGINT",
                                        [EFFECT_KILL] = "KILL",        [EFFECT_ANSWER] = "ANSWER",
                                        [EFFECT_DECISION] = "DECISION"};
    struct effect effect;
    while (machine_take_effect(machine, &effect)) {
        if (effect.type == EFFECT_EVENT)
            note_event(effect.event);
        else if (effect.type == EFFECT_MEASURE)
            machine_measured(machine, now, &(struct measurement){0});
        else if (effect.type != EFFECT_BEGIN)
            note(words[effect.type], effect.text, NULL);
        if (effect.type == EFFECT_ANSWER)
            json_object_set(last, "kernel got", effect.value);
        if (effect.type == EFFECT_EVENT && stores_at_once)
            machine_stored(machine, now, json_get_integer(effect.event, "seq", 0));
        effect_clear(&effect);
    }
}

#define expect(text)                                                                                         \
    do {                                                                                                     \
        settle();                                                                                            \
        assert_string_equal(trace.size ? trace.data : "", text);                                             \
        buffer_free(&trace);                                                                                 \
    } while (0)

static void skip_trace(void)
{
    settle();
    buffer_free(&trace);
}

/* Single quotes stand for double ones. */
static json_t *parse(const char *text)
{
    char copy[512];
    snprintf(copy, sizeof copy, "%s", text);
    for (char *quote = strchr(copy, '\''); quote; quote = strchr(quote, '\''))
        *quote = '"';
    json_t *value = json_loads(copy, JSON_DECODE_ANY, NULL);
    assert_non_null(value);
    return value;
}

static bool last_has(const char *type, const char *key, const char *text)
{
    json_t *wanted = parse(text);
    const json_t *event = json_object_get(last, type);
    bool equal = json_equal(key ? json_object_get(event, key) : event, wanted);
    json_decref(wanted);
    return equal;
}

static enum failure_code send(rule *decide, const char *text)
{
    json_t *request = parse(text);
    json_t *usual = parse("{'code':'1','by':{'token_id':'agent'},'caller':{'scopes':31}}");
    json_object_update_missing(request, usual);
    json_object_update_missing_new(
        request, json_pack("{sO*}", "prompt", json_object_get(json_object_get(last, "ask_user"), "prompt")));
    struct failure failure = {0};
    json_t *reply = decide(machine, now, request, &failure);
    assert_true((reply == NULL) == (failure.code != FAILURE_NONE));
    json_object_set_new(last, "ok", reply);
    json_decref(request);
    json_decref(usual);
    settle();
    return failure.code;
}

static void kernel_asks(const char *text)
{
    json_t *prompt = parse(text);
    machine_kernel_asked(machine, now, 7, prompt);
    json_decref(prompt);
    settle();
}

static void cell_ends(const char *status)
{
    machine_cell_ended(machine, now, status, NULL);
    settle();
}

static void kernel_dies(bool rolled_back, int64_t saved_count)
{
    machine_kernel_died(machine, now, &(struct kernel_death){"SIGSEGV.", "", NULL, rolled_back, saved_count});
    settle();
}

/* Ticks only when the machine has asked to, so a forgotten deadline shows. */
static void pass_ms(int64_t ms, bool standby)
{
    int64_t end = now.ms + ms;
    while (machine_deadline(machine) <= end) {
        now.ms = machine_deadline(machine);
        machine_tick(machine, now, standby);
        settle();
    }
    now.ms = end;
}

static void begin(const char *request)
{
    assert_int_equal(send(machine_execute, request), 0);
    skip_trace();
}

static int set_up(void **state)
{
    now = (struct moment){1000, 1700000000000};
    last = json_object();
    stores_at_once = true;
    machine = machine_new(&(struct machine_config){.session = "s", .incarnation = "abc", .grace_ms = 2000});
    machine_set_available(machine, now, true);
    return 0;
}

static int tear_down(void **state)
{
    machine_free(machine);
    json_decref(last);
    buffer_free(&trace);
    return 0;
}

static void code_starts_only_once_queued_is_stored(void **state)
{
    stores_at_once = false;
    send(machine_execute, "{'id':'a'}");
    send(machine_execute, "{'id':'b'}");
    expect("queued:a queued:b");
    machine_stored(machine, now, 1);
    expect("started:a RUN");
    cell_ends("ok");
    expect("done:a:ok");
    machine_stored(machine, now, 2);
    expect("started:b RUN");
}

static void an_id_takes_effect_once(void **state)
{
    begin("{'id':'a'}");
    send(machine_execute, "{'id':'a'}");
    assert_true(last_has("ok", NULL, "{'duplicate':true,'seq':1}"));
    cell_ends("ok");
    send(machine_execute, "{'id':'a'}");
    assert_true(
        json_equal(json_object_get(json_object_get(last, "ok"), "done"), json_object_get(last, "done")));
    assert_int_equal(send(machine_execute, "{'id':'a','code':'2'}"), FAILURE_CONFLICT);
    assert_int_equal(send(machine_ask_user, "{'id':'a','question':'1'}"), FAILURE_CONFLICT);
    expect("done:a:ok");
}

static enum failure_code execute_numbered(int number)
{
    char request[32];
    snprintf(request, sizeof request, "{'id':'e%d'}", number);
    return send(machine_execute, request);
}

static void the_last_ten_thousand_ids_are_remembered(void **state)
{
    for (int i = 0; i <= LEDGER_SIZE; i++) {
        execute_numbered(i);
        cell_ends("ok");
    }
    assert_false(machine_knows_id(machine, "e0"));
    assert_true(machine_knows_id(machine, "e1"));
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
    begin("{'id':'a','stop_on_error':true}");
    begin("{'id':'b'}");
    cell_ends("error");
    send(machine_execute, "{'id':'c'}");
    expect("done:a:error done:b:cancelled queued:c started:c RUN");
}

static void an_interrupt_can_name_one_execution(void **state)
{
    begin("{'id':'a'}");
    begin("{'id':'b'}");
    begin("{'id':'c'}");
    send(machine_interrupt, "{'execution':'b'}");
    expect("done:b:cancelled");
    send(machine_interrupt, "{'keep_queue':true}");
    expect("SIGINT");
    send(machine_interrupt, "{}");
    expect("done:c:cancelled SIGINT");
}

static void a_cell_that_took_the_interrupt_may_clean_up(void **state)
{
    begin("{'id':'a'}");
    send(machine_interrupt, "{}");
    machine_interrupt_taken(machine);
    pass_ms(600000, true);
    cell_ends("ok");
    expect("SIGINT done:a:ok");
}

static void stuck_native_code_is_killed_if_a_standby_is_current(void **state)
{
    begin("{'id':'a'}");
    send(machine_interrupt, "{}");
    pass_ms(1999, true);
    expect("SIGINT");
    pass_ms(1, true);
    cell_ends("ok"); /* Too late: the kill undoes it. */
    expect("KILL");
    kernel_dies(true, 0);
    expect("error:a:KeyboardInterrupt done:a:interrupted");
    assert_true(last_has("done", "variables", "'rolled_back'"));
}

static void without_a_standby_it_takes_a_second_interrupt(void **state)
{
    begin("{'id':'a'}");
    send(machine_interrupt, "{}");
    send(machine_interrupt, "{}");
    pass_ms(60000, false);
    expect("SIGINT SIGINT stream:a");
    send(machine_interrupt, "{}");
    kernel_dies(false, 0);
    expect("KILL error:a:KeyboardInterrupt done:a:interrupted");
    assert_true(last_has("done", "variables", "'lost'"));
}

static void a_timeout_kills_even_a_cell_that_catches_it(void **state)
{
    begin("{'id':'a','timeout_s':5}");
    pass_ms(5000, false);
    machine_interrupt_taken(machine);
    pass_ms(2000, false);
    kernel_dies(false, 0);
    expect("SIGINT KILL error:a:TimeoutError done:a:timeout");
}

static void a_fallback_timeout_yields_to_the_session_s_own(void **state)
{
    begin("{'id':'a','fallback_timeout_s':300}");
    assert_int_equal(machine_deadline(machine), now.ms + 300000);
    machine_free(machine);
    machine = machine_new(&(struct machine_config){.session = "s", .incarnation = "abc", .timeout_s = 2});
    machine_set_available(machine, now, true);
    begin("{'id':'a','fallback_timeout_s':300}");
    assert_int_equal(machine_deadline(machine), now.ms + 2000);
}

static void waiting_for_a_person_stops_the_clock_and_a_tool_does_not(void **state)
{
    begin("{'id':'a','timeout_s':5}");
    pass_ms(3000, true);
    kernel_asks("{'question':'?'}");
    pass_ms(3600000, true);
    send(machine_answer, "{'value':'x'}");
    kernel_asks("{'kind':'tool','name':'f'}");
    pass_ms(1999, true);
    expect("ask_user:a:text answered:a:answered ANSWER:answered ask_user:a:tool");
    pass_ms(1, true);
    cell_ends("interrupted");
    expect("SIGINT answered:a:cancelled ANSWER:cancelled done:a:timeout");
}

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
    begin("{'id':'a'}");
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        kernel_asks(cases[i][0]);
        assert_int_equal(send(machine_answer, cases[i][1]), FAILURE_BAD_REQUEST);
        assert_int_equal(send(machine_answer, cases[i][2]), 0);
        assert_true(last_has("kernel got", NULL, cases[i][3]));
        assert_int_equal(send(machine_answer, cases[i][2]), FAILURE_CONFLICT);
    }
    assert_int_equal(send(machine_answer, "{'prompt':'unheard-of','value':''}"), FAILURE_NOT_FOUND);
}

static void a_secret_reaches_only_the_kernel(void **state)
{
    begin("{'id':'a'}");
    kernel_asks("{'kind':'secret','default':'hunter2'}");
    send(machine_answer, "{'value':'hunter2'}");
    assert_true(last_has("kernel got", NULL, "'hunter2'"));
    assert_null(json_object_get(json_object_get(last, "ask_user"), "default"));
    assert_null(json_object_get(json_object_get(last, "answered"), "value"));
}

static void a_request_s_prompt_outlives_cells_and_times_out(void **state)
{
    send(machine_ask_user, "{'id':'q','question':'?','default':'no','timeout_s':9}");
    send(machine_execute, "{'id':'a'}");
    send(machine_interrupt, "{}");
    machine_abort(machine, now, "Restarted.");
    expect("ask_user:text queued:a started:a RUN SIGINT error:a:KeyboardInterrupt done:a:interrupted");
    pass_ms(9000, true);
    expect("answered:timeout");
    assert_true(last_has("answered", "value", "'no'"));
}

static void a_kernel_cannot_ask_for_approval_or_without_bound(void **state)
{
    begin("{'id':'a'}");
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
    send(machine_execute, "{'id':'a','caller':{'approval':true},'dependencies':['six']}");
    expect("queued:a ask_user:a:approval");
    assert_int_equal(send(machine_answer, "{'value':true}"), FAILURE_FORBIDDEN);
    assert_int_equal(
        send(machine_answer,
             "{'value':true,'by':{'token_id':'child'},'caller':{'scopes':31,'lineage':['child','agent']}}"),
        FAILURE_FORBIDDEN);
    assert_int_equal(send(machine_answer, "{'value':true,'by':{'token_id':'person'},'caller':{'scopes':7}}"),
                     FAILURE_FORBIDDEN);
    expect("");
    send(machine_answer, "{'value':true,'by':{'token_id':'person'},'caller':{'scopes':8}}");
    expect("answered:a:answered started:a INSTALL");
    machine_installed(machine, now, NULL);
    expect("RUN");
}

static void a_denied_execution_lets_the_next_one_run(void **state)
{
    begin("{'id':'a','caller':{'approval':true}}");
    begin("{'id':'b'}");
    send(machine_answer, "{'decline':true}");
    expect("answered:a:declined done:a:denied started:b RUN");
}

static void an_interrupt_ends_an_install(void **state)
{
    begin("{'id':'a','dependencies':['six']}");
    send(machine_interrupt, "{}");
    expect("CANCEL error:a:KeyboardInterrupt done:a:interrupted");
    assert_true(last_has("done", "variables", "'kept'"));
}

static void a_rollback_names_each_undone_execution_once(void **state)
{
    for (int i = 1; i <= 3; i++) {
        execute_numbered(i);
        cell_ends("ok");
    }
    begin("{'id':'a'}");
    kernel_dies(true, 1);
    expect("error:a:KernelCrashed done:a:crashed");
    assert_true(last_has("done", "undone", "['e2','e3']"));
    begin("{'id':'b'}");
    kernel_dies(true, 1);
    assert_null(json_object_get(json_object_get(last, "done"), "undone"));
}

static void a_death_between_cells_is_told_to_the_next_one(void **state)
{
    kernel_dies(false, 0);
    send(machine_execute, "{'id':'a'}");
    expect("status:ready queued:a");
    machine_set_available(machine, now, true);
    expect("started:a stream:a RUN");
}

#define STORY(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORY(code_starts_only_once_queued_is_stored),
        STORY(an_id_takes_effect_once),
        STORY(the_last_ten_thousand_ids_are_remembered),
        STORY(a_full_queue_refuses_and_recovers),
        STORY(stop_on_error_cancels_only_what_already_waits),
        STORY(an_interrupt_can_name_one_execution),
        STORY(a_cell_that_took_the_interrupt_may_clean_up),
        STORY(stuck_native_code_is_killed_if_a_standby_is_current),
        STORY(without_a_standby_it_takes_a_second_interrupt),
        STORY(a_timeout_kills_even_a_cell_that_catches_it),
        STORY(a_fallback_timeout_yields_to_the_session_s_own),
        STORY(waiting_for_a_person_stops_the_clock_and_a_tool_does_not),
        STORY(answers_are_checked_against_the_kind),
        STORY(a_secret_reaches_only_the_kernel),
        STORY(a_request_s_prompt_outlives_cells_and_times_out),
        STORY(a_kernel_cannot_ask_for_approval_or_without_bound),
        STORY(only_an_unrelated_token_approves),
        STORY(a_denied_execution_lets_the_next_one_run),
        STORY(an_interrupt_ends_an_install),
        STORY(a_rollback_names_each_undone_execution_once),
        STORY(a_death_between_cells_is_told_to_the_next_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
