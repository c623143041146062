/* Feeds the machine seeded random inputs, in any order, and checks what the protocol promises of its events.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#include "kernelgate/json.h"
#include "kernelgate/requests.h"
#include "kernelgate/text.h"
#include "worker/machine/machine.h"

enum {
    SEEDS = 300,
    INPUTS = 250,
    IDS = 60
};

struct world {
    struct machine *machine;
    struct moment now;
    unsigned seed;
    int64_t seq, stored_seq;
    json_t *open_executions, *open_prompts; /* Their first events, by id. */
    json_t *seen;                           /* "what id", for all that must happen at most once. */
    bool kernel_busy, installing, measuring;
};

static json_t *statuses_reached;

static int roll(struct world *world, int sides)
{
    return rand_r(&world->seed) / 7 % sides;
}

static bool has_seen(const struct world *world, const char *what, const char *id)
{
    char key[128];
    snprintf(key, sizeof key, "%s %s", what, id);
    return json_object_get(world->seen, key) != NULL;
}

static void see_once(struct world *world, const char *what, const char *id)
{
    char key[128];
    snprintf(key, sizeof key, "%s %s", what, id);
    assert_false(has_seen(world, what, id));
    json_object_set_new(world->seen, key, json_true());
}

static void check_done(struct world *world, const char *id, const char *status)
{
    const char *key;
    json_t *prompt;
    json_object_foreach(world->open_prompts, key, prompt)
        assert_false(text_equal(json_get_text(prompt, "execution"), id));
    assert_int_equal(has_seen(world, "started", id),
                     !text_equal(status, "cancelled") && !text_equal(status, "denied"));
    json_object_del(world->open_executions, id);
    json_object_set_new(statuses_reached, status, json_true());
}

static void check_event(struct world *world, json_t *event)
{
    const char *type = json_get_text(event, "type"), *id = json_get_text(event, "execution");
    const char *prompt = json_get_text(event, "prompt");
    assert_int_equal(json_get_integer(event, "seq", 0), ++world->seq);
    if (text_equal(type, "queued"))
        json_object_set(world->open_executions, id, event);
    if (id)
        assert_non_null(json_object_get(world->open_executions, id));
    if (prompt)
        see_once(world, type, prompt);
    else if (id && !text_equal(type, "stream"))
        see_once(world, type, id);

    if (text_equal(type, "ask_user"))
        json_object_set(world->open_prompts, prompt, event);
    if (text_equal(type, "answered")) {
        const char *kind = json_get_text(json_object_get(world->open_prompts, prompt), "kind");
        if (id && text_equal(kind, "approval") && json_is_true(json_object_get(event, "value")))
            see_once(world, "approved", id);
        assert_int_equal(json_object_del(world->open_prompts, prompt), 0);
    }
    if (text_equal(type, "done"))
        check_done(world, id, json_get_text(event, "status"));
}

static void check_start(struct world *world, const json_t *request)
{
    const char *id = json_get_text(request, "id");
    assert_false(world->kernel_busy || world->installing || world->measuring);
    assert_true(json_get_integer(json_object_get(world->open_executions, id), "seq", NEVER) <=
                world->stored_seq);
    assert_true(has_seen(world, "approved", id) || !machine_needs_approval(world->machine, request));
}

static void check_effects(struct world *world)
{
    struct effect effect;
    while (machine_take_effect(world->machine, &effect)) {
        if (effect.type == EFFECT_EVENT)
            check_event(world, effect.event);
        if (effect.type == EFFECT_RUN || effect.type == EFFECT_INSTALL) {
            check_start(world, effect.subject);
            see_once(world, effect.type == EFFECT_RUN ? "run" : "install",
                     json_get_text(effect.subject, "id"));
        }
        if (effect.type == EFFECT_INTERRUPT || effect.type == EFFECT_KILL)
            assert_true(world->kernel_busy);
        world->kernel_busy |= effect.type == EFFECT_RUN;
        world->measuring |= effect.type == EFFECT_MEASURE;
        world->installing =
            (world->installing || effect.type == EFFECT_INSTALL) && effect.type != EFFECT_CANCEL_INSTALL;
        if (effect.type == EFFECT_KILL) {
            world->kernel_busy = false;
            machine_kernel_died(world->machine, world->now,
                                &(struct kernel_death){"Killed.", .rolled_back = true});
        }
        effect_clear(&effect);
    }
    assert_int_equal(machine_open_executions(world->machine), json_object_size(world->open_executions));
    assert_int_equal(machine_open_prompts(world->machine), json_object_size(world->open_prompts));
}

static void send_request(struct world *world)
{
    json_t *request =
        json_pack("{so ss ss s{ss} s{si sb} sb}", "id", json_sprintf("i%d", roll(world, IDS)), "code", "1",
                  "question", "?", "by", "token_id", roll(world, 2) ? "a" : "b", "caller", "scopes",
                  SCOPE_ALL, "approval", roll(world, 4) == 0, "stop_on_error", roll(world, 4) == 0);
    if (roll(world, 2))
        json_object_set_new(request, "timeout_s", json_integer(1 + roll(world, 3)));
    if (roll(world, 6) == 0)
        json_object_set_new(request, "dependencies", json_pack("[s]", "six"));
    struct failure failure;
    int kind = roll(world, 10);
    const char *prompt = json_object_iter_key(json_object_iter(world->open_prompts));
    if (kind < 4) {
        json_decref(machine_execute(world->machine, world->now, request, &failure));
    } else if (kind == 4) {
        json_decref(machine_ask_user(world->machine, world->now, request, &failure));
    } else if (kind == 5) {
        json_object_set(request, "execution", roll(world, 2) ? json_object_get(request, "id") : NULL);
        json_decref(machine_interrupt(world->machine, world->now, request, &failure));
    } else if (prompt) {
        json_object_set_new(request, "prompt", json_string(prompt));
        json_object_set_new(request, "value",
                            roll(world, 2) ? json_string("x") : json_boolean(roll(world, 3)));
        json_decref(machine_answer(world->machine, world->now, request, &failure));
    }
    json_decref(request);
}

/* The kernel is untrusted, so it may also say things that make no sense at this point. */
static void kernel_acts(struct world *world)
{
    int act = roll(world, 12);
    if (act < 5) {
        world->kernel_busy = false;
        machine_cell_ended(world->machine, world->now, act ? "ok" : "error", NULL);
    } else if (act < 8) {
        json_t *prompt =
            json_pack("{ss si}", "kind", act == 5 ? "tool" : "text", "timeout_s", roll(world, 9) - 4);
        machine_kernel_asked(world->machine, world->now, roll(world, 3), prompt);
        json_decref(prompt);
    } else if (act == 8) {
        machine_kernel_withdrew(world->machine, world->now, roll(world, 3));
    } else if (act < 11) {
        machine_interrupt_taken(world->machine);
    } else {
        world->kernel_busy = false;
        machine_kernel_died(world->machine, world->now,
                            &(struct kernel_death){"Died.", .rolled_back = roll(world, 2)});
    }
}

static void worker_catches_up(struct world *world, int part)
{
    struct failure failure = {FAILURE_BAD_REQUEST, "No such package."};
    if (part == 0) {
        world->stored_seq = world->seq;
        machine_stored(world->machine, world->now, world->seq);
    } else if (part == 1 && world->measuring) {
        world->measuring = false;
        machine_measured(world->machine, world->now, &(struct measurement){0});
    } else if (part == 2 && world->installing) {
        world->installing = false;
        machine_installed(world->machine, world->now, roll(world, 3) ? NULL : &failure);
    } else if (part == 3) {
        machine_set_available(world->machine, world->now, true);
    }
}

static void take_turn(struct world *world)
{
    int turn = roll(world, 100);
    if (turn < 28) {
        send_request(world);
    } else if (turn < 45) {
        kernel_acts(world);
    } else if (turn < 88) {
        worker_catches_up(world, roll(world, 4));
    } else if (turn < 98) {
        world->now.ms += roll(world, 2500);
        machine_tick(world->machine, world->now, roll(world, 2));
        assert_true(machine_deadline(world->machine) > world->now.ms);
    } else if (turn == 98) {
        machine_wind_down(world->machine, world->now, "Draining.");
    } else {
        world->kernel_busy = world->installing = world->measuring = false;
        machine_abort(world->machine, world->now, "Restarted.");
    }
    check_effects(world);
}

/* With a kernel that finishes and people who answer, every queue empties. */
static void run_to_the_end(struct world *world)
{
    for (int round = 0; round < 4 * IDS && machine_open_executions(world->machine) > 0; round++) {
        for (int part = 0; part < 4; part++) {
            worker_catches_up(world, part);
            check_effects(world);
        }
        world->kernel_busy = false;
        machine_cell_ended(world->machine, world->now, "ok", NULL);
        check_effects(world);
        const char *prompt = json_object_iter_key(json_object_iter(world->open_prompts));
        if (!prompt)
            continue;
        struct failure failure;
        json_t *answer =
            json_pack("{ss sb s{si}}", "prompt", prompt, "decline", true, "caller", "scopes", SCOPE_ALL);
        json_decref(machine_answer(world->machine, world->now, answer, &failure));
        json_decref(answer);
        check_effects(world);
    }
    assert_int_equal(json_object_size(world->open_executions), 0);
}

static void every_order_keeps_the_promises(void **state)
{
    statuses_reached = json_object();
    for (unsigned seed = 1; seed <= SEEDS; seed++) {
        struct world world = {.machine = machine_new(&(struct machine_config){
                                  .session = "s", .incarnation = "abc", .grace_ms = 2000}),
                              .seed = seed,
                              .open_executions = json_object(),
                              .open_prompts = json_object(),
                              .seen = json_object()};
        for (int input = 0; input < INPUTS; input++)
            take_turn(&world);
        run_to_the_end(&world);
        machine_free(world.machine);
        json_decref(world.open_executions);
        json_decref(world.open_prompts);
        json_decref(world.seen);
    }
    /* All but `lost`, which only a gateway gives. */
    assert_int_equal(json_object_size(statuses_reached), 7);
    json_decref(statuses_reached);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_order_keeps_the_promises)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
