#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "kernelgate/json.h"
#include "worker/notify/outbox.h"

static struct outbox *outbox;
static struct notifications list;
static int64_t now_ms, wake_ms;
static int losses[LOSS_RECEIVER_GONE + 1];

static const struct outbox_attempt delivered = {.delivered = true}, failed = {.chance = 1};

static void on_loss(const json_t *excerpt, enum outbox_loss why)
{
    losses[why]++;
}

static int begin(void **state)
{
    outbox = outbox_new(on_loss);
    now_ms = 0;
    losses[LOSS_TOO_MANY] = losses[LOSS_TOO_LATE] = losses[LOSS_RECEIVER_GONE] = 0;
    return 0;
}

static int end(void **state)
{
    outbox_withdraw(outbox, &list, NULL);
    outbox_free(outbox);
    return 0;
}

static void ask(const char *user, const char *prompt)
{
    outbox_add(outbox, &list, json_pack("{ss ss}", "user", user, "prompt", prompt), now_ms);
}

/* Moves the clock on to the next attempt, and gives its prompt; or NULL if there will be none. */
static const char *next(void)
{
    const json_t *excerpt;
    while (!(excerpt = outbox_take(outbox, now_ms, &wake_ms)) && wake_ms != INT64_MAX) {
        assert_true(wake_ms > now_ms);
        now_ms = wake_ms;
    }
    return json_get_text(excerpt, "prompt");
}

static void expect(const char *prompt, int64_t at_ms, const struct outbox_attempt *attempt)
{
    const char *taken = next();
    assert_non_null(taken);
    assert_string_equal(taken, prompt);
    assert_int_equal(now_ms, at_ms);
    outbox_finish(outbox, attempt, now_ms);
}

static void only_what_has_waited_five_seconds_is_posted_and_once(void **state)
{
    ask("ada", "answered");
    now_ms = 1000;
    ask("ada", "left");
    now_ms = 4999;
    assert_null(outbox_take(outbox, now_ms, &wake_ms));
    outbox_withdraw(outbox, &list, "answered");
    expect("left", 6000, &delivered);
    assert_null(next());
}

static void failures_back_off_and_end_within_an_hour(void **state)
{
    ask("ada", "a");
    expect("a", 5000, &failed);
    expect("a", 7000, &failed);
    expect("a", 11000, &(struct outbox_attempt){.chance = 0});
    expect("a", 15000, &failed);
    int attempts = 4;
    for (; next(); attempts++)
        outbox_finish(outbox, &failed, now_ms);
    assert_int_equal(attempts, 19);
    assert_in_range(now_ms, 3300000, 3605000);
    assert_int_equal(losses[LOSS_TOO_LATE], 1);
}

static void an_answer_ends_the_attempts_even_during_one(void **state)
{
    ask("ada", "between");
    ask("ada", "during");
    expect("between", 5000, &failed);
    outbox_withdraw(outbox, &list, "between");
    const char *taken = next();
    outbox_withdraw(outbox, &list, "during");
    assert_string_equal(taken, "during");
    assert_int_equal(outbox_finish(outbox, &failed, now_ms), 0);
    assert_null(next());
    assert_int_equal(losses[LOSS_TOO_LATE], 0);
}

static void a_busy_receiver_holds_back_all_and_one_bad_message_holds_back_none(void **state)
{
    ask("ada", "a");
    ask("bob", "b");
    ask("bob", "c");
    expect("a", 5000, &failed);
    expect("b", 5000, &(struct outbox_attempt){.retry_after_ms = 60000});
    expect("c", 65000, &(struct outbox_attempt){.receiver_is_busy = true, .chance = 1});
    expect("a", 67000, &delivered);
    expect("b", 67000, &delivered);
    expect("c", 67000, &delivered);
}

static void a_flood_is_paced_and_bounded_and_delays_no_other_user(void **state)
{
    for (int i = 0; i < 130; i++)
        ask("ada", "flood");
    ask("bob", "one");
    for (int i = 0; i < 30; i++)
        expect("flood", 5000, &delivered);
    assert_int_equal(losses[LOSS_TOO_MANY], 30);
    expect("one", 5000, &delivered);
    for (int i = 1; i <= 70; i++)
        expect("flood", 5000 + i * 10000, &delivered);
    assert_null(next());
    now_ms = 2000000;
    ask("ada", "later");
    ask("ada", "too");
    expect("later", 2005000, &delivered);
    expect("too", 2005000, &delivered);
}

static void a_receiver_that_is_gone_gets_no_more(void **state)
{
    ask("ada", "a");
    expect("a", 5000, &(struct outbox_attempt){.receiver_is_gone = true});
    ask("ada", "b");
    assert_null(next());
    assert_int_equal(losses[LOSS_RECEIVER_GONE], 2);
}

#define STORY(name) cmocka_unit_test_setup_teardown(name, begin, end)

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORY(only_what_has_waited_five_seconds_is_posted_and_once),
        STORY(failures_back_off_and_end_within_an_hour),
        STORY(an_answer_ends_the_attempts_even_during_one),
        STORY(a_busy_receiver_holds_back_all_and_one_bad_message_holds_back_none),
        STORY(a_flood_is_paced_and_bounded_and_delays_no_other_user),
        STORY(a_receiver_that_is_gone_gets_no_more),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
