#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/intake/internal.h"
#include "worker/launcher/launcher.h"
#include "worker/programs/runner.h"

enum {
    TICK_MS = 100,
    /* A call that has waited here this long goes to another worker, if one is idle. */
    STALE_MS = 100,
    /* A gateway that takes this long to send a program is not waited for. */
    SILENT_MS = 1000,
    /* Other users do not wait for the core of a run that has taken this long. */
    LONG_RUN_MS = 500,
    EXTRA_RUNS = 4,
    BYTES_PER_TURN = 1 << 20,
    CALLS_PER_CORE = 4,
    EXTRA_CALLS = 16
};

static int count_free_places(const struct intake *intake)
{
    return CALLS_PER_CORE * runner_cores(intake->runner) + EXTRA_CALLS - intake->count;
}

static size_t count_waiting_cases(const struct program *program)
{
    return program->state == PROGRAM_ANSWERED ? 0 : program->cases - program->started_cases;
}

static bool is_stale(const struct program *program)
{
    return program->state == PROGRAM_READY &&
           uv_now(program->intake->parts.loop) - program->since_ms >= STALE_MS;
}

static struct program *find(const struct intake *intake, const char *ticket)
{
    struct program *program = TAILQ_FIRST(&intake->programs);
    while (program && !text_equal(program->ticket, ticket))
        program = TAILQ_NEXT(program, link);
    return program;
}

/* A free core goes to the user who has the fewest, so one with long programs cannot crowd out the others. */
static struct program *choose_next(const struct intake *intake)
{
    struct program *program, *best = NULL;
    size_t fewest = SIZE_MAX;
    TAILQ_FOREACH(program, &intake->programs, link)
    {
        if (program->state < PROGRAM_READY || count_waiting_cases(program) == 0)
            continue;
        size_t held = shares_held_by(&intake->running, program->user);
        if (held < fewest) {
            best = program;
            fewest = held;
        }
    }
    return best;
}

static int count_long_runs(const struct intake *intake)
{
    int count = 0;
    const struct program *program;
    TAILQ_FOREACH(program, &intake->programs, link)
    count += program_count_cases_older_than(program, LONG_RUN_MS);
    return count;
}

/*
 * A core cannot be taken back from a run, so a user who has less than a share runs beside the long ones. That
 * changes no verdict, since waiting for a CPU is not counted. Memory is what bounds it.
 */
static bool has_room_for(const struct intake *intake, const char *user)
{
    int cores = runner_cores(intake->runner), free_cores = runner_free_cores(intake->runner);
    if (free_cores > 0)
        return true;
    if (-free_cores >= cores + EXTRA_RUNS || free_cores + count_long_runs(intake) <= 0)
        return false;
    size_t held = shares_held_by(&intake->running, user);
    return held == 0 || (shares_find_surplus(&intake->running, held + 1) &&
                         shares_have_room(&intake->running, user, 1, (size_t)cores));
}

/*
 * Each user may have two cases waiting for each core, and all together three calls. Behind long runs it is
 * more, or the calls that wait for those would keep a new user's out.
 */
static struct bus_appetite measure_appetite(const struct intake *intake)
{
    int free_cores = MAX(0, runner_free_cores(intake->runner)), cores = runner_cores(intake->runner);
    struct bus_appetite appetite = {.environments = intake->environments,
                                    .waiting = json_object(),
                                    .idle_cores = free_cores,
                                    .tickets = free_cores + 3 * cores,
                                    .allowance = free_cores + 2 * cores};
    struct program *program;
    TAILQ_FOREACH(program, &intake->programs, link)
    {
        int cases = (int)count_waiting_cases(program);
        if (cases > 0)
            json_object_set_new(appetite.waiting, program->user,
                                json_integer(json_get_integer(appetite.waiting, program->user, 0) + cases));
        appetite.idle_cores -= cases;
        appetite.tickets -= program->state < PROGRAM_STARTED;
    }
    if (count_long_runs(intake) > 0)
        appetite.tickets += EXTRA_CALLS;
    appetite.tickets = MAX(0, MIN(appetite.tickets, count_free_places(intake)));
    appetite.idle_cores = appetite.tickets > 0 ? MAX(0, appetite.idle_cores) : 0;
    return appetite;
}

/*
 * Whether Redis would say anything new. It wakes a worker that it knows to have an idle core. A busy worker
 * waits until it has room for a case for each core, since one round of messages then serves them all.
 */
static bool is_worth_asking(const struct intake *intake, const struct bus_appetite *appetite)
{
    const json_t *last = intake->last_take, *held_back = json_object_get(last, "held_back");
    if (intake->must_look)
        return true;
    if (appetite->tickets == 0 || json_object_size(last) == 0)
        return false;
    if (appetite->idle_cores > 0 && json_get_integer(last, "idle_cores", 0) == 0)
        return true;
    int cores = runner_cores(intake->runner);
    for (size_t i = 0; i < json_array_size(held_back); i++) {
        const char *user = json_string_value(json_array_get(held_back, i));
        if (json_get_integer(appetite->waiting, user, 0) + cores <= appetite->allowance)
            return true;
    }
    return json_get_flag(last, "has_more", false) && (appetite->tickets >= cores || appetite->idle_cores > 0);
}

static void note_ticket(struct intake *intake, const json_t *taken)
{
    const char *ticket = json_string_value(json_array_get(taken, 0));
    if (intake->draining || json_object_get(intake->early_tickets, ticket) || find(intake, ticket))
        return;
    /* No core is kept for a silent gateway, or its tickets would hold up all those behind them. */
    if (intake->silent_gateway[0] && text_starts_with(ticket, intake->silent_gateway))
        intake->must_look = true;
    else
        program_new(intake, ticket, json_string_value(json_array_get(taken, 1)),
                    (size_t)json_integer_value(json_array_get(taken, 2)));
}

static void on_taken(void *context, json_t *result, const struct failure *failure)
{
    struct intake *intake = context;
    const json_t *tickets = json_object_get(result, "tickets");
    intake->taking = NULL;
    json_decref(intake->last_take);
    intake->last_take = json_incref(result);
    for (size_t i = 0; i < json_array_size(tickets); i++)
        note_ticket(intake, json_array_get(tickets, i));
    json_object_clear(intake->early_tickets);
    struct program *program;
    TAILQ_FOREACH(program, &intake->programs, link)
    {
        if (is_stale(program) && json_get_flag(result, "others_are_idle", false))
            program_hand_back(program);
    }
    intake_advance(intake);
}

static void take_tickets(struct intake *intake)
{
    if (intake->taking || intake->draining)
        return;
    struct bus_appetite appetite = measure_appetite(intake);
    if (is_worth_asking(intake, &appetite)) {
        intake->must_look = false;
        intake->taking = bus_take_tickets(intake->parts.bus, &appetite, on_taken, intake);
        /* The environments take turns at coming first. */
        json_array_append(intake->environments, json_array_get(intake->environments, 0));
        json_array_remove(intake->environments, 0);
    }
    json_decref(appetite.waiting);
}

static void on_tick(uv_timer_t *timer)
{
    struct intake *intake = timer->data;
    uint64_t now_ms = uv_now(timer->loop);
    for (struct program *program = TAILQ_FIRST(&intake->programs), *next; program; program = next) {
        next = TAILQ_NEXT(program, link);
        intake->must_look |= is_stale(program);
        if (program->state == PROGRAM_PROMISED && now_ms - program->since_ms >= SILENT_MS) {
            snprintf(intake->silent_gateway, sizeof intake->silent_gateway, "%.*s ",
                     (int)strcspn(program->ticket, " "), program->ticket);
            program_free(program);
        } else if (program->state == PROGRAM_STARTED && intake->draining && now_ms >= intake->drain_ends_ms) {
            struct failure failure;
            failure_set(
                &failure, FAILURE_UNAVAILABLE,
                "The program's worker was stopped or drained before it ended, so there is no result.");
            failure_hint(&failure, "This says nothing about the program: run it again.");
            program_fail(program, &failure);
        }
    }
    intake_advance(intake);
}

/* The runner copies a case's input and files as it starts it, so large ones start in separate loop turns. */
static void start_cases(struct intake *intake)
{
    struct program *program;
    while ((program = choose_next(intake)) && has_room_for(intake, program->user)) {
        if (intake->started_bytes > BYTES_PER_TURN) {
            intake_review_soon(intake);
            return;
        }
        intake->started_bytes += program->case_bytes;
        TAILQ_REMOVE(&intake->programs, program, link);
        TAILQ_INSERT_TAIL(&intake->programs, program, link);
        program_start_case(program);
    }
}

static void on_review_due(struct deferred *review)
{
    struct intake *intake = CONTAINER_OF(review, struct intake, review);
    intake->started_bytes = 0;
    start_cases(intake);
    take_tickets(intake);
    if (intake->count == 0)
        uv_timer_stop(&intake->timer);
    else if (!uv_is_active((uv_handle_t *)&intake->timer))
        uv_timer_start(&intake->timer, on_tick, TICK_MS, TICK_MS);
    if (intake->draining && intake_is_empty(intake))
        intake->parts.on_empty(intake->parts.context);
}

void intake_review_soon(struct intake *intake)
{
    deferred_start(intake->parts.loop, &intake->review, on_review_due);
}

void intake_advance(struct intake *intake)
{
    start_cases(intake);
    intake_review_soon(intake);
}

void intake_look(struct intake *intake)
{
    intake->must_look = true;
    take_tickets(intake);
}

void intake_receive(struct intake *intake, const char *ticket, struct bus_request *request)
{
    struct program *program = find(intake, ticket);
    if (text_starts_with(ticket, intake->silent_gateway))
        intake->silent_gateway[0] = '\0';
    /* The gateway's message and Redis's reply come on different connections, in either order. */
    if (intake->taking)
        json_object_set_new(intake->early_tickets, ticket, json_true());
    if (program && program->state == PROGRAM_PROMISED)
        program_free(program);
    if (request && (intake->draining || count_free_places(intake) <= 0))
        bus_request_forward(request);
    else if (request)
        program_accept(program_new(intake, ticket,
                                   json_get_text(json_object_get(request->body, "by"), "user"),
                                   (size_t)json_get_integer(request->body, "cases", 1)),
                       request);
    intake_advance(intake);
}

void intake_drain(struct intake *intake, uint64_t timeout_ms)
{
    intake->draining = true;
    intake->drain_ends_ms = uv_now(intake->parts.loop) + timeout_ms;
    for (struct program *program = TAILQ_FIRST(&intake->programs), *next; program; program = next) {
        next = TAILQ_NEXT(program, link);
        if (program->state == PROGRAM_PROMISED)
            program_free(program);
        else if (program->state < PROGRAM_STARTED)
            program_hand_back(program);
    }
    intake_advance(intake);
}

bool intake_is_empty(const struct intake *intake)
{
    return !intake || intake->count + intake->unhashed_records == 0;
}

static void on_core_freed(void *intake)
{
    intake_advance(intake);
}

struct intake *intake_start(const struct intake_parts *parts)
{
    struct intake *intake = memory_new(sizeof *intake);
    intake->parts = *parts;
    intake->environments = launcher_environments(parts->launcher);
    intake->early_tickets = json_object();
    TAILQ_INIT(&intake->programs);
    uv_timer_init(parts->loop, &intake->timer);
    intake->timer.data = intake;
    intake->runner = runner_start(parts->loop, parts->settings, parts->launcher, on_core_freed, intake);
    return intake;
}

static void on_timer_closed(uv_handle_t *timer)
{
    free(timer->data);
}

void intake_stop(struct intake *intake)
{
    if (!intake)
        return;
    assert(intake_is_empty(intake));
    runner_stop(intake->runner);
    bus_cancel(intake->taking);
    deferred_cancel(&intake->review);
    json_decref(intake->environments);
    json_decref(intake->early_tickets);
    json_decref(intake->last_take);
    uv_close((uv_handle_t *)&intake->timer, on_timer_closed);
}
