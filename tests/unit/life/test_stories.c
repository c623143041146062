/* Stories of one session's life, on a fake clock. Each compares a trace of the effects that matter to it. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "kernelgate/buffer.h"
#include "kernelgate/json.h"
#include "worker/life/life.h"

static const struct failure damaged = {FAILURE_CONFLICT, "Damaged."}, away = {FAILURE_UNAVAILABLE, "Away."};
static struct life *life;
static struct moment now;
static struct life_activity activity;
static json_t *checkpoint;
static double backup_interval_s;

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
        [DO_CANCEL_BACKUP] = "cancel-backup",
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
    if (effect->type == DO_BACK_UP)
        return effect->flag ? "renew" : "back-up";
    if (effect->type == DO_NOTICE && strstr(effect->text, "this session's work is"))
        return strstr(effect->text, "not being") ? "warn" : "reassure";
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

static void make(enum life_origin origin)
{
    now = (struct moment){1000, 5000000};
    activity = (struct life_activity){0};
    checkpoint = json_pack("{s[]}", "skipped");
    life = life_new(
        &(struct life_config){.session = "s",
                              .origin = origin,
                              .checkpoint = origin == ORIGIN_NEW || origin == ORIGIN_FORK ? NULL : checkpoint,
                              .idle_timeout_s = 3600,
                              .backup_interval_s = backup_interval_s,
                              .backup_phase = 0.5,
                              .kept_s = 1000,
                              .freezes_when_idle = true},
        now);
}

static void begin(enum life_origin origin)
{
    make(origin);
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
    backup_interval_s = 0;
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

static void expect_word_on_files(bool has_last_files, const char *words)
{
    life = life_new(&(struct life_config){.session = "s",
                                          .origin = ORIGIN_LOST,
                                          .checkpoint = checkpoint,
                                          .has_last_files = has_last_files},
                    now);
    life_open(life, false);
    life_sandbox_built(life, now, false, NULL);
    life_files_restored(life, now, NULL);
    life_kernel_started(life, now, NULL);
    life_variables_restored(life, now, checkpoint, NULL);
    int notices = 0;
    for (struct life_effect effect; life_take_effect(life, &effect); life_effect_clear(&effect))
        notices += effect.type == DO_NOTICE && effect.number == NOTICE_OF_FILES && strstr(effect.text, words);
    assert_int_equal(notices, 1);
    json_t *reply = life_describe_resume(life);
    assert_non_null(strstr(json_get_text(reply, "message"), words));
    json_decref(reply);
}

static void a_session_in_its_kept_folder_hears_that_the_files_may_be_newer(void **state)
{
    checkpoint = json_pack("{s[]}", "skipped");
    expect_word_on_files(true, "may be newer than the variables");
}

static void a_session_without_its_folder_hears_where_the_files_may_turn_up(void **state)
{
    checkpoint = json_pack("{s[]}", "skipped");
    expect_word_on_files(false, "recovered/");
}

static void a_checkpoint_that_will_not_load_is_kept(void **state)
{
    begin(ORIGIN_PAUSED);
    life_files_restored(life, now, NULL);
    life_kernel_started(life, now, NULL);
    expect("sandbox restore-files start-kernel restore-variables");
    for (int deaths = 1; deaths < 12; deaths++) {
        life_kernel_died(life, now, "Killed.");
        life_kernel_started(life, now, NULL);
        expect("cancel-job stop-kernel start-kernel restore-variables");
    }
    life_kernel_died(life, now, "Killed.");
    expect("cancel-job stop-kernel");
    assert_int_equal(life_state(life), LIFE_READ_ONLY);
    life_resume_requested(life, now);
    expect("wind-down paused");
}

static void a_move_waits_for_a_kernel_that_is_rebuilding(void **state)
{
    create();
    life_kernel_rebuilding(life, now);
    life_move(life, "Draining.", now.ms + 30000, false);
    expect("");
    life_kernel_rebuilt(life, now);
    expect("save");
}

static void closing_an_original_closes_its_unfinished_copy(void **state)
{
    create();
    life_fork(life);
    life_fork_by_checkpoint(life, false);
    expect("claim save");
    life_close(life, "Closed.");
    expect("close-copy cancel-job stop-kernel refuse closed");
}

static void pass_ms(int64_t ms)
{
    now.ms += ms;
    now.unix_ms += ms;
}

static void create_and_begin_a_backup(void)
{
    backup_interval_s = 60;
    create();
    wait_for_deadline(40001);
    expect("back-up");
}

static void each_backup_ends_within_an_interval_of_the_start_of_the_last(void **state)
{
    create_and_begin_a_backup();
    activity.busy = activity.cell_running = true;
    pass_ms(1000);
    life_backed_up(life, now, checkpoint, NULL);
    expect("keep");
    wait_for_deadline(49000);
    expect("back-up");
    pass_ms(10000);
    life_backed_up(life, now, NULL, NULL);
    expect("");
    wait_for_deadline(30000);
    expect("back-up");
    pass_ms(100000);
    life_backed_up(life, now, checkpoint, NULL);
    expect("keep");
    wait_for_deadline(50001);
}

static void a_copy_with_no_checkpoint_is_saved_early_until_it_has_one_with_variables(void **state)
{
    backup_interval_s = 60;
    make(ORIGIN_FORK);
    life_open_live_copy(life);
    life_sandbox_built(life, now, false, NULL);
    life_kernel_started(life, now, NULL);
    expect("sandbox start-kernel");
    wait_for_deadline(3000);
    expect("back-up");
    life_backed_up(life, now, checkpoint, NULL);
    expect("keep");
    wait_for_deadline(6000);
    expect("back-up");
    json_object_set_new(checkpoint, "python", json_string("3.11"));
    life_backed_up(life, now, checkpoint, NULL);
    expect("keep");
    wait_for_deadline(50000);
}

static void the_user_is_warned_once_a_failing_store_makes_the_checkpoint_late(void **state)
{
    static const struct {
        const char *said;
        int64_t retry_ms;
    } failures[] = {{"", 5001}, {"", 10001}, {"warn", 20001}, {"", 40001}, {"", 40001}};
    create_and_begin_a_backup();
    for (size_t i = 0; i < sizeof failures / sizeof *failures; i++) {
        life_backed_up(life, now, NULL, &away);
        expect(failures[i].said);
        wait_for_deadline(failures[i].retry_ms);
        expect("back-up");
    }
    assert_non_null(life_backup_error(life));
    life_backed_up(life, now, checkpoint, NULL);
    expect("keep reassure");
    assert_null(life_backup_error(life));
}

static void a_backup_waits_for_others_until_it_is_nearly_late(void **state)
{
    backup_interval_s = 60;
    create();
    activity.backups_crowded = true;
    pass_ms(54000);
    expect("");
    wait_for_deadline(250);
    expect("");
    pass_ms(750);
    expect("back-up");
}

static void a_backup_goes_on_beside_a_fork_and_yields_to_a_pause(void **state)
{
    create_and_begin_a_backup();
    life_fork(life);
    life_fork_by_checkpoint(life, false);
    life_saved(life, now, checkpoint, NULL);
    life_copies_opened(life, NULL, NULL);
    expect("claim save open-copy reply");
    life_pause(life, true);
    expect("cancel-backup save");
    life_saved(life, now, NULL, &away);
    expect("refuse back-up");
    life_restart(life, now);
    expect("cancel-backup stop-kernel start-kernel");
}

static void a_checkpoint_of_format_1_is_renewed_before_it_expires(void **state)
{
    create_and_begin_a_backup();
    json_object_update_new(checkpoint,
                           json_pack("{si sI}", "format", 1, "expires_at", now.unix_ms + 1200000));
    life_backed_up(life, now, checkpoint, NULL);
    wait_for_deadline(50000);
    expect("keep back-up");
    life_backed_up(life, now, NULL, NULL);
    wait_for_deadline(50000);
    expect("renew");
}

/* Resumes a lost session from that checkpoint, and compares the executions that it says are gone. */
static void expect_undone(const char *description, const char *ids)
{
    json_t *remembered = json_loads(
        "[{\"id\":\"a\",\"type\":\"queued\",\"seq\":1,\"end\":{\"status\":\"ok\",\"time\":10}},"
        "{\"id\":\"b\",\"type\":\"queued\",\"seq\":2,\"end\":{\"status\":\"error\",\"time\":20}},"
        "{\"id\":\"c\",\"type\":\"ask_user\",\"seq\":3},"
        "{\"id\":\"d\",\"type\":\"queued\",\"seq\":4,\"end\":{\"status\":\"cancelled\",\"time\":30}},"
        "{\"id\":\"e\",\"type\":\"queued\",\"seq\":5,\"end\":{\"status\":\"lost\",\"time\":40}}]",
        0, NULL);
    checkpoint = json_loads(description, 0, NULL);
    life = life_new(
        &(struct life_config){
            .session = "s", .origin = ORIGIN_LOST, .checkpoint = checkpoint, .remembered = remembered},
        now);
    life_open(life, false);
    life_sandbox_built(life, now, false, NULL);
    life_files_restored(life, now, NULL);
    life_kernel_started(life, now, NULL);
    life_variables_restored(life, now, NULL, NULL);
    json_t *reply = life_describe_resume(life), *wanted = json_loads(ids, 0, NULL);
    assert_true(json_equal(json_object_get(reply, "undone"), wanted));
    json_decref(reply);
    json_decref(wanted);
    json_decref(remembered);
}

static void a_lost_session_names_what_ran_after_its_checkpoint(void **state)
{
    expect_undone("{\"seq\":1,\"created_at\":35}", "[\"b\",\"e\"]");
}

static void a_released_checkpoint_is_placed_by_its_time(void **state)
{
    expect_undone("{\"created_at\":25}", "[\"e\"]");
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
        STORY(a_session_in_its_kept_folder_hears_that_the_files_may_be_newer),
        STORY(a_session_without_its_folder_hears_where_the_files_may_turn_up),
        STORY(a_checkpoint_that_will_not_load_is_kept),
        STORY(a_move_waits_for_a_kernel_that_is_rebuilding),
        STORY(closing_an_original_closes_its_unfinished_copy),
        STORY(each_backup_ends_within_an_interval_of_the_start_of_the_last),
        STORY(the_user_is_warned_once_a_failing_store_makes_the_checkpoint_late),
        STORY(a_copy_with_no_checkpoint_is_saved_early_until_it_has_one_with_variables),
        STORY(a_backup_waits_for_others_until_it_is_nearly_late),
        STORY(a_backup_goes_on_beside_a_fork_and_yields_to_a_pause),
        STORY(a_checkpoint_of_format_1_is_renewed_before_it_expires),
        STORY(a_lost_session_names_what_ran_after_its_checkpoint),
        STORY(a_released_checkpoint_is_placed_by_its_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
