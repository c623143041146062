/*
 * Feeds a life seeded random events, in any order that a worker could give them, and checks its effects
 * against a model of that worker.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "kernelgate/json.h"
#include "kernelgate/text.h"
#include "worker/life/life.h"

enum {
    SEEDS = 4000,
    TURNS = 120
};

struct world {
    struct life *life;
    struct moment now;
    unsigned seed;
    struct life_activity activity;
    enum life_kernel kernel; /* Never KERNEL_DEAD. */
    enum {
        NO_JOB,
        BUILDING,
        INSTALLING,
        RESTORING_FILES,
        RESTORING_VARIABLES,
        SAVING,
    } job;
    bool is_child, stopping;
    bool backs_up, backing_up;
    bool rebuilding; /* A standby has taken over, and has yet to say how its rebuilding went. */
    bool call_open, claiming, has_copy, copy_opening, original_waits;
    bool files_only_asked, saving_variables;
    bool unsaved_work; /* It has taken requests since its last checkpoint was recorded. */
    json_t *stored;    /* The description that the last save gave. */
    bool stopped, stopping_processes, frozen;
    bool said_lost, dismissed, released;
};

static bool effects_seen[DO_RELEASE + 1], states_seen[LIFE_ENDED + 1], endings_seen[ENDING_FENCED + 1];

static int roll(struct world *world, int sides)
{
    return rand_r(&world->seed) / 7 % sides;
}

static void set(bool *flag, bool value)
{
    assert_int_not_equal(*flag, value);
    *flag = value;
}

static void begin_job(struct world *world, int job)
{
    assert_int_equal(world->job, NO_JOB);
    world->job = job;
}

/* Variables are left out of a checkpoint only on request, or with an entry in `skipped` that says why. */
static void check_kept(struct world *world, json_t *description)
{
    assert_ptr_equal(description, world->stored);
    /* A backup may be older than the session's latest work, so it is never enough to leave with. */
    if (json_object_get(description, "background"))
        return;
    const json_t *first = json_array_get(json_object_get(description, "skipped"), 0);
    assert_true(world->saving_variables || (world->call_open && world->files_only_asked) ||
                text_equal(json_get_text(first, "name"), "*"));
    world->unsaved_work = false;
}

static void check_release(struct world *world, enum life_ending ending)
{
    endings_seen[ending] = true;
    if (ending == ENDING_PAUSED || ending == ENDING_MOVED)
        assert_false(world->unsaved_work);
    assert_int_equal(world->said_lost, ending == ENDING_LOST);
    assert_true(world->dismissed);
    assert_int_equal(world->kernel, KERNEL_NONE);
    assert_int_equal(world->job, NO_JOB);
    assert_false(world->claiming || world->has_copy || world->original_waits);
    world->released = true;
}

static void check_freezing(struct world *world, enum life_effect_type type)
{
    if (type == DO_FREEZE || type == DO_THAW) {
        set(&world->stopped, type == DO_FREEZE);
        world->stopping_processes = world->stopped;
        assert_int_equal(world->kernel, KERNEL_READY);
    } else if (type == DO_RELEASE_FROZEN) {
        assert_true(world->stopped && !world->stopping_processes);
        assert_false(world->activity.in_use || world->activity.awake_children || world->call_open);
        set(&world->frozen, true);
    } else {
        assert_true(world->frozen);
        assert_int_equal(world->kernel, KERNEL_NONE);
        world->released = true;
    }
    /* So its processes can be ended at any time. */
    assert_true(type == DO_THAW || world->is_child || !world->unsaved_work);
}

/* It needs the kernel, the files and the record, and the only save that may run beside it is a fork's. */
static void check_backup(struct world *world, enum life_effect_type type)
{
    if (type == DO_BACK_UP) {
        assert_true(world->backs_up && !world->stopped && !world->frozen && !life_load_error(world->life));
        assert_true(world->job == NO_JOB || world->has_copy);
    }
    if (type == DO_BACK_UP || type == DO_CANCEL_BACKUP)
        set(&world->backing_up, type == DO_BACK_UP);
    if (type == DO_STOP_KERNEL || type == DO_FREEZE || type == DO_DETACH ||
        (type == DO_SAVE && !world->has_copy))
        assert_false(world->backing_up);
}

static void check_effect(struct world *world, const struct life_effect *effect)
{
    effects_seen[effect->type] = true;
    /* Only the answer to the `pause` comes after the end. */
    assert_true(!world->released || effect->type == DO_REPLY);
    /* A frozen session is not this worker's to speak for. */
    assert_false(world->frozen && (effect->type == DO_STATUS || effect->type == DO_RELEASE ||
                                   effect->type == DO_DELETE_CHECKPOINT));
    check_backup(world, effect->type);
    switch (effect->type) {
    case DO_FREEZE:
    case DO_THAW:
    case DO_RELEASE_FROZEN:
    case DO_FORGET_FROZEN:
        check_freezing(world, effect->type);
        break;
    case DO_STATUS:
        world->said_lost = text_equal(effect->word, "lost") && effect->text;
        break;
    case DO_BUILD_SANDBOX:
        begin_job(world, BUILDING);
        break;
    case DO_INSTALL:
        begin_job(world, INSTALLING);
        break;
    case DO_RESTORE_FILES:
        begin_job(world, RESTORING_FILES);
        break;
    case DO_RESTORE_VARIABLES:
        assert_int_equal(world->kernel, KERNEL_READY);
        begin_job(world, RESTORING_VARIABLES);
        break;
    case DO_SAVE:
        assert_false(world->is_child || world->activity.busy || world->stopped);
        assert_true(world->has_copy || !world->activity.module_calls);
        begin_job(world, SAVING);
        world->saving_variables = effect->flag;
        break;
    case DO_CANCEL_JOB:
        world->job = NO_JOB;
        break;
    case DO_KEEP_CHECKPOINT:
        check_kept(world, effect->value);
        break;
    case DO_START_KERNEL:
        assert_int_equal(world->kernel, KERNEL_NONE);
        world->kernel = KERNEL_STARTING;
        break;
    case DO_STOP_KERNEL:
        assert_int_not_equal(world->kernel, KERNEL_NONE);
        assert_true(world->job != SAVING && world->job != RESTORING_VARIABLES);
        world->kernel = KERNEL_NONE;
        world->rebuilding = false;
        break;
    case DO_RUN_CELLS:
        assert_int_equal(world->kernel, KERNEL_READY);
        break;
    case DO_ABORT_CELLS:
        world->activity.busy = world->activity.cell_running = false;
        if (world->job == INSTALLING)
            world->job = NO_JOB;
        break;
    case DO_CLAIM_NAME:
        set(&world->claiming, true);
        break;
    case DO_OPEN_COPY:
        assert_true(world->has_copy);
        set(&world->copy_opening, true);
        break;
    case DO_CLOSE_COPY:
        assert_true(world->has_copy || world->claiming);
        world->has_copy = world->claiming = false;
        break;
    case DO_DETACH:
        world->original_waits = false;
        break;
    case DO_TELL_ORIGINAL:
        assert_true(effect->value || effect->failure.code);
        if (life_state(world->life) != LIFE_RESERVED)
            set(&world->original_waits, false);
        break;
    case DO_REPLY:
    case DO_REFUSE:
        assert_int_equal(effect->failure.code != FAILURE_NONE, effect->type == DO_REFUSE);
        set(&world->call_open, false);
        break;
    case DO_DISMISS_CALLS:
        set(&world->dismissed, true);
        break;
    case DO_RELEASE:
        check_release(world, (enum life_ending)effect->number);
        break;
    default:
        break;
    }
}

/* NULL for success. */
static const struct failure *outcome(struct world *world, int odds_of_failure)
{
    static const struct failure failures[] = {{FAILURE_CONFLICT, "Damaged."}, {FAILURE_UNAVAILABLE, "Away."}};
    return roll(world, odds_of_failure) == 0 ? &failures[roll(world, 2)] : NULL;
}

/* Gives the number of effects. A sandbox is built at once, as in the worker. */
static int carry_out(struct world *world)
{
    int count = 0;
    for (struct life_effect effect; life_take_effect(world->life, &effect); count++) {
        states_seen[life_state(world->life)] = true;
        check_effect(world, &effect);
        life_effect_clear(&effect);
        if (world->job == BUILDING) {
            world->job = NO_JOB;
            life_sandbox_built(world->life, world->now, roll(world, 2), outcome(world, 20));
        }
    }
    return count;
}

/* However it was left, it comes to rest within a few ticks, and then has nothing to do until later. */
static void settle(struct world *world)
{
    carry_out(world);
    int ticks = 0;
    do {
        assert_true(++ticks < 8);
        life_tick(world->life, world->now, &world->activity);
    } while (carry_out(world) > 0);
    assert_true(life_deadline(world->life, world->now, &world->activity) > world->now.ms);
    assert_int_equal(world->released, life_state(world->life) == LIFE_ENDED);
    assert_false(world->call_open && (world->released || life_takes_requests(world->life)));
    states_seen[life_state(world->life)] = true;
    if (world->backs_up && life_state(world->life) == LIFE_READY && !world->stopping && !world->backing_up)
        assert_true(life_deadline(world->life, world->now, &world->activity) != NEVER);
    world->unsaved_work |= life_state(world->life) == LIFE_READY;
}

static json_t *store(struct world *world)
{
    json_decref(world->stored);
    return world->stored = json_pack("{s[]}", "skipped");
}

static void finish_job(struct world *world)
{
    int job = world->job;
    const struct failure *failure = outcome(world, job == SAVING ? 2 : 5);
    world->job = NO_JOB;
    if (job == INSTALLING)
        life_installed(world->life, world->now, failure);
    else if (job == RESTORING_FILES)
        life_files_restored(world->life, world->now, failure);
    else if (job == RESTORING_VARIABLES)
        life_variables_restored(world->life, world->now, failure ? NULL : world->stored, failure);
    else if (job == SAVING)
        life_saved(world->life, world->now, failure ? NULL : store(world), failure);
}

static void finish_backup(struct world *world)
{
    json_t *description = roll(world, 2) ? store(world) : NULL;
    json_object_set_new(description, "background", json_true());
    world->backing_up = false;
    life_backed_up(world->life, world->now, description, outcome(world, 3));
}

static void end_copy(struct world *world, const struct failure *failure)
{
    world->has_copy = world->copy_opening = false;
    life_copies_opened(world->life, NULL, failure);
}

static void finish_kernel(struct world *world)
{
    const struct failure *failure = world->kernel == KERNEL_STARTING ? outcome(world, 8) : NULL;
    bool was_rebuilding = world->rebuilding;
    world->kernel = failure ? KERNEL_STARTING : KERNEL_READY;
    world->rebuilding = false;
    if (was_rebuilding && !failure)
        life_kernel_rebuilt(world->life, world->now);
    else
        life_kernel_started(world->life, world->now, failure);
}

/* One thing that the life is waiting for comes to pass. */
static void worker_catches_up(struct world *world)
{
    if (life_state(world->life) == LIFE_ASSIGNED) {
        world->call_open = roll(world, 4) == 0;
        life_open(world->life, world->call_open);
    } else if (life_state(world->life) == LIFE_RESERVED && roll(world, 2)) {
        life_open_live_copy(world->life);
    } else if (life_state(world->life) == LIFE_RESERVED) {
        world->saving_variables = true;
        life_open_copy(world->life, store(world),
                       roll(world, 4) ? CHECKPOINT_OWNED : CHECKPOINT_TO_MOVE_WITH);
    } else if ((world->kernel == KERNEL_STARTING || world->rebuilding) && roll(world, 2)) {
        finish_kernel(world);
    } else if (world->backing_up && roll(world, 3) == 0) {
        finish_backup(world);
    } else if (world->stopping_processes) {
        world->stopping_processes = false;
        life_processes_stopped(world->life, roll(world, 8));
    } else if (world->claiming) {
        const struct failure *failure = outcome(world, 5);
        world->claiming = world->copy_opening = false;
        world->has_copy = !failure;
        if (failure)
            life_copies_opened(world->life, NULL, failure);
        else if (roll(world, 2))
            life_fork_live(world->life);
        else
            life_fork_by_checkpoint(world->life, roll(world, 2));
    } else if (world->has_copy && world->copy_opening && roll(world, 4) == 0) {
        world->copy_opening = false;
        life_fork_by_checkpoint(world->life, roll(world, 2));
    } else if (world->has_copy && world->copy_opening) {
        end_copy(world, outcome(world, 4));
    } else {
        finish_job(world);
    }
}

static void send_request(struct world *world)
{
    int kind = roll(world, 8);
    bool can_save = !world->is_child && !world->activity.busy;
    if (world->frozen) {
        world->frozen = false;
        life_thaw(world->life, world->now);
    }
    if (!life_takes_requests(world->life))
        return;
    if (kind == 0) {
        world->call_open = true;
        life_restart(world->life, world->now);
    } else if (kind == 1 && can_save) {
        world->call_open = true;
        world->files_only_asked = roll(world, 2);
        life_pause(world->life, !world->files_only_asked);
    } else if (life_load_error(world->life)) {
        life_resume_requested(world->life, world->now);
    } else if (life_kernel(world->life) == KERNEL_NONE) {
        life_need_kernel(world->life, world->now);
    } else if (life_kernel(world->life) != KERNEL_READY) {
        return;
    } else if (kind < 4 && can_save) {
        world->call_open = true;
        life_fork(world->life);
    } else if (kind == 4 && !world->activity.busy) {
        life_setup_approved(world->life, world->now);
    } else if (!life_holds_back_cells(world->life)) {
        world->activity.busy = world->activity.cell_running = true;
    }
}

static void disturb(struct world *world)
{
    static const struct failure closed = {FAILURE_CONFLICT, "Closed."};
    int kind = roll(world, 24);
    int64_t deadline_ms = world->now.ms + roll(world, 20000);
    if (kind < 2 && world->kernel == KERNEL_READY && life_state(world->life) != LIFE_OPENING &&
        !world->stopped) {
        world->kernel = life_state(world->life) == LIFE_READY ? KERNEL_STARTING : KERNEL_READY;
        world->rebuilding = true;
        life_kernel_rebuilding(world->life, world->now);
    } else if (kind < 8 && world->kernel == KERNEL_READY) {
        life_kernel_died(world->life, world->now, "Killed.");
    } else if (kind >= 8 && kind < 11) {
        life_give_way(world->life, deadline_ms);
    } else if (kind >= 11 && kind < 16) {
        world->stopping |= roll(world, 2);
        life_move(world->life, "Draining.", deadline_ms, world->stopping);
    } else if (kind >= 16 && kind < 19 && world->has_copy) {
        end_copy(world, &closed);
    } else if (kind == 19 && world->original_waits) {
        world->original_waits = false;
        life_close_copy(world->life, "Its original ended.");
    } else if (kind == 20) {
        life_close(world->life, "Closed.");
    } else if (kind == 21) {
        life_fenced(world->life);
    } else if (kind == 23 && world->frozen) {
        life_end_frozen(world->life, "Short of room.");
    } else if (kind == 22) {
        json_t *fields = json_pack("{si ss}", "lifetime_s", 1 + roll(world, 60), "on_expiry",
                                   roll(world, 3) ? "pause" : "close");
        life_set_expiry(world->life, world->now, fields);
        json_decref(fields);
    }
}

static void pass_ms(struct world *world, int64_t ms)
{
    world->now.ms += ms;
    world->now.unix_ms += ms;
}

static void take_turn(struct world *world)
{
    int turn = roll(world, 100);
    if (turn < 40) {
        worker_catches_up(world);
    } else if (turn < 60) {
        send_request(world);
    } else if (turn < 70) {
        disturb(world);
    } else if (turn < 85) {
        world->activity = (struct life_activity){.in_use = roll(world, 2),
                                                 .background_work = roll(world, 4) == 0,
                                                 .module_calls = roll(world, 4) == 0,
                                                 .awake_children = !world->is_child && roll(world, 6) == 0,
                                                 .parent_freezes = world->is_child && roll(world, 4) == 0,
                                                 .backups_crowded = roll(world, 4) == 0,
                                                 .saves_queued = roll(world, 6) == 0};
    } else {
        pass_ms(world, roll(world, roll(world, 12) ? 5000 : 200000));
    }
    settle(world);
}

/* A worker that stops gets rid of every session, whichever of its jobs fail. A child goes with its parent. */
static void stop_the_worker(struct world *world)
{
    if (!world->released && world->is_child)
        life_close(world->life, "Its parent has moved.");
    else if (!world->released)
        life_move(world->life, "Stopping.", world->now.ms + 5000, true);
    world->activity = (struct life_activity){0};
    settle(world);
    for (int round = 0; round < 60 && !world->released; round++) {
        worker_catches_up(world);
        pass_ms(world, 1000);
        settle(world);
    }
    assert_true(world->released);

    pass_ms(world, 1000000);
    life_tick(world->life, world->now, &world->activity);
    assert_int_equal(carry_out(world), 0);
    assert_true(life_deadline(world->life, world->now, &world->activity) == NEVER);
}

static void live_once(unsigned seed)
{
    struct world world = {.seed = seed, .now = {1000, 5000000}};
    enum life_origin origin = (enum life_origin)roll(&world, 4);
    bool has_checkpoint = origin == ORIGIN_PAUSED || (origin == ORIGIN_LOST && roll(&world, 2));
    world.is_child = origin == ORIGIN_NEW && roll(&world, 4) == 0;
    double backup_interval_s = roll(&world, 3) * 3;
    world.backs_up = backup_interval_s > 0 && !world.is_child;
    world.original_waits = origin == ORIGIN_FORK;
    json_t *checkpoint = has_checkpoint ? store(&world) : NULL;
    json_object_set_new(checkpoint, "gave_way", json_boolean(roll(&world, 2)));
    world.life = life_new(&(struct life_config){.session = "s",
                                                .origin = origin,
                                                .checkpoint = checkpoint,
                                                .is_child = world.is_child,
                                                .backup_interval_s = backup_interval_s,
                                                .idle_timeout_s = roll(&world, 2) ? 100 : 2,
                                                .freezes_when_idle = roll(&world, 4),
                                                .closes_when_idle = roll(&world, 4) == 0},
                          world.now);
    settle(&world);
    for (int turn = roll(&world, TURNS); turn > 0 && !world.released; turn--)
        take_turn(&world);
    stop_the_worker(&world);
    life_free(world.life);
    json_decref(world.stored);
}

static void assert_all(const bool *seen, size_t count, const char *what)
{
    for (size_t i = 0; i < count; i++)
        if (!seen[i])
            fail_msg("No order reached the %s %zu.", what, i);
}

static void every_order_keeps_the_promises(void **state)
{
    for (unsigned seed = 1; seed <= SEEDS; seed++)
        live_once(seed);
    assert_all(effects_seen, DO_RELEASE + 1, "effect");
    assert_all(states_seen, LIFE_ENDED + 1, "state");
    assert_all(endings_seen, ENDING_FENCED + 1, "ending");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_order_keeps_the_promises)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
