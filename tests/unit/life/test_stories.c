/* Stories of one session's life, on a fake clock. Each compares a trace of the effects that matter to it. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "kernelgate/buffer.h"
#include "kernelgate/json.h"
#include "worker/life/life.h"

static const struct failure damaged = {FAILURE_CONFLICT, "Damaged."}, away = {FAILURE_UNAVAILABLE, "Away."};
static struct life *life;
static struct moment now;
static struct life_activity activity;
static json_t *checkpoint;

static const char *name_of(const struct life_effect *effect)
{
    static const char *const names[DO_RELEASE + 1] = {
        [DO_BUILD_SANDBOX] = "sandbox",
        [DO_RESTORE_FILES] = "restore-files",
        [DO_RESTORE_VARIABLES] = "restore-variables",
        [DO_CANCEL_JOB] = "cancel-job",
        [DO_KEEP_CHECKPOINT] = "keep",
        [DO_DELETE_CHECKPOINT] = "delete",
        [DO_START_KERNEL] = "start-kernel",
        [DO_STOP_KERNEL] = "stop-kernel",
        [DO_WIND_DOWN] = "wind-down",
        [DO_FREEZE] = "freeze",
        [DO_THAW] = "thaw",
        [DO_RELEASE_FROZEN] = "frozen",
        [DO_FORGET_FROZEN] = "forget",
        [DO_CLAIM_NAME] = "claim",
        [DO_OPEN_COPY] = "open-copy",
        [DO_CLOSE_COPY] = "close-copy",
        [DO_REPLY] = "reply",
        [DO_REFUSE] = "refuse",
    };
    if (effect->type == DO_SAVE)
        return effect->flag ? "save" : "save-files";
    return effect->type == DO_RELEASE ? effect->word : names[effect->type];
}

/* Ticks until nothing more happens, and compares all that has happened since the last look. */
#define expect(text) expect_at(text, __LINE__)
static void expect_at(const char *text, int line)
{
    struct buffer trace = {0};
    for (int ticks = 0; ticks < 3; ticks++) {
        life_tick(life, now, &activity);
        for (struct life_effect effect; life_take_effect(life, &effect); life_effect_clear(&effect))
            if (name_of(&effect))
                buffer_printf(&trace, "%s%s", trace.size ? " " : "", name_of(&effect));
    }
    _assert_string_equal(trace.size ? trace.data : "", text, __FILE__, line);
    buffer_free(&trace);
}

static void wait_for_deadline(int64_t expected_ms)
{
    assert_int_equal(life_deadline(life, now, &activity) - now.ms, expected_ms);
    now.ms += expected_ms;
    now.unix_ms += expected_ms;
}

static void begin(enum life_origin origin)
{
    now = (struct moment){1000, 5000000};
    activity = (struct life_activity){0};
    checkpoint = json_pack("{s[]}", "skipped");
    life = life_new(&(struct life_config){.session = "s",
                                          .origin = origin,
                                          .checkpoint = origin == ORIGIN_NEW ? NULL : checkpoint,
                                          .idle_timeout_s = 3600,
                                          .freezes_when_idle = true},
                    now);
    life_open(life, false);
    life_sandbox_built(life, now, false, NULL);
}

static void create(void)
{
    begin(ORIGIN_NEW);
    life_kernel_started(life, now, NULL);
    expect("sandbox start-kernel");
}

static int tear_down(void **state)
{
    /* A story that fails stops halfway. */
    if (life_state(life) != LIFE_ENDED)
        life_close(life, "The story is over.");
    for (struct life_effect effect; life_take_effect(life, &effect);)
        life_effect_clear(&effect);
    life_free(life);
    json_decref(checkpoint);
    return 0;
}

static void a_pause_that_fails_leaves_the_session_running(void **state)
{
    create();
    life_pause(life, true);
    expect("save");
    life_saved(life, now, NULL, &away);
    expect("refuse");
    life_pause(life, true);
    expect("save");
    life_saved(life, now, checkpoint, NULL);
    expect("keep stop-kernel paused reply");
}

static void an_idle_session_that_cannot_be_saved_tries_again_a_minute_later(void **state)
{
    create();
    wait_for_deadline(3600000);
    expect("wind-down save");
    life_saved(life, now, NULL, &away);
    expect("");
    wait_for_deadline(60000);
    expect("wind-down save");
    life_saved(life, now, checkpoint, NULL);
    expect("keep freeze");
}

static void freeze_for_idleness(void)
{
    wait_for_deadline(3600000);
    expect("wind-down save");
    life_saved(life, now, checkpoint, NULL);
    expect("keep freeze");
    life_processes_stopped(life, true);
}

static void an_idle_session_freezes_and_wakes_with_its_kernel(void **state)
{
    create();
    freeze_for_idleness();
    expect("frozen");
    assert_true(life_deadline(life, now, &activity) == NEVER);
    life_thaw(life, now);
    expect("thaw");
    freeze_for_idleness();
    expect("frozen");
    life_move(life, "Draining.", now.ms + 30000, false);
    expect("stop-kernel forget");
}

static void a_request_that_comes_meanwhile_calls_the_freeze_off(void **state)
{
    create();
    freeze_for_idleness();
    activity.in_use = true;
    expect("thaw");
    life_pause(life, true);
    expect("save");
    life_saved(life, now, checkpoint, NULL);
    expect("keep stop-kernel paused reply");
}

static void processes_that_stir_are_ended(void **state)
{
    create();
    freeze_for_idleness();
    expect("frozen");
    life_processes_stopped(life, false);
    expect("stop-kernel forget");
}

static void a_parent_is_saved_once_its_children_are_frozen(void **state)
{
    create();
    activity.awake_children = true;
    wait_for_deadline(3600000);
    expect("wind-down");
    assert_true(life_is_to_freeze(life));
    activity.awake_children = false;
    expect("save");
}

static void a_move_lets_a_cell_run_until_the_deadline(void **state)
{
    create();
    activity.in_use = activity.busy = true;
    life_move(life, "Draining.", now.ms + 30000, false);
    expect("");
    wait_for_deadline(30000);
    expect("wind-down");
    activity.busy = false;
    expect("save");
    life_saved(life, now, checkpoint, NULL);
    expect("keep stop-kernel moved");
}

static void a_stopping_worker_gives_up_the_variables_to_save_the_files(void **state)
{
    create();
    life_move(life, "Stopping.", now.ms + 30000, true);
    for (int tries = 0; tries < 3; tries++) {
        if (tries > 0)
            wait_for_deadline(1000);
        expect("save");
        life_saved(life, now, NULL, &damaged);
    }
    expect("stop-kernel save-files");
    life_saved(life, now, checkpoint, NULL);
    expect("keep moved");
    assert_string_equal(json_get_text(json_array_get(json_object_get(checkpoint, "skipped"), 0), "reason"),
                        "Damaged.");
}

static void a_checkpoint_that_will_not_load_is_kept(void **state)
{
    begin(ORIGIN_PAUSED);
    life_files_restored(life, now, NULL);
    life_kernel_started(life, now, NULL);
    expect("sandbox restore-files start-kernel restore-variables");
    life_kernel_died(life, now, "Killed.");
    expect("cancel-job stop-kernel");
    assert_int_equal(life_state(life), LIFE_READ_ONLY);
    life_resume_requested(life, now);
    expect("wind-down paused");
}

static void closing_an_original_closes_its_unfinished_copy(void **state)
{
    create();
    life_fork(life);
    life_name_claimed(life, NULL);
    expect("claim save");
    life_close(life, "Closed.");
    expect("close-copy cancel-job stop-kernel refuse closed");
}

#define STORY(name) cmocka_unit_test_teardown(name, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORY(a_pause_that_fails_leaves_the_session_running),
        STORY(an_idle_session_that_cannot_be_saved_tries_again_a_minute_later),
        STORY(an_idle_session_freezes_and_wakes_with_its_kernel),
        STORY(a_request_that_comes_meanwhile_calls_the_freeze_off),
        STORY(processes_that_stir_are_ended),
        STORY(a_parent_is_saved_once_its_children_are_frozen),
        STORY(a_move_lets_a_cell_run_until_the_deadline),
        STORY(a_stopping_worker_gives_up_the_variables_to_save_the_files),
        STORY(a_checkpoint_that_will_not_load_is_kept),
        STORY(closing_an_original_closes_its_unfinished_copy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
