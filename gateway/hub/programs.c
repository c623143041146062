/*
 * Calls to run programs. The gateway keeps each, and queues only a ticket in Redis. When a worker takes the
 * ticket, the gateway sends it the program, and the results come back on a stream.
 *
 * Until the worker says that it has started, whatever goes wrong only puts the call back in its old place in
 * the queue. After that it is an error.
 */
#include "gateway/hub/programs.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "gateway/hub/internal.h"
#include "gateway/hub/program_approval.h"
#include "gateway/hub/program_check.h"
#include "kernelgate/crypto.h"
#include "kernelgate/journal.h"
#include "kernelgate/json.h"
#include "kernelgate/json_stream.h"
#include "kernelgate/memory.h"
#include "kernelgate/metrics.h"
#include "kernelgate/text.h"

enum {
    MAX_TICK_MS = 1000,
    TICKS_IN_TIMEOUT = 5,
    /* So that a call which brings workers down cannot go round them all. */
    MAX_LOST_WORKERS = 5
};

enum program_state {
    PROGRAM_REFUSED, /* Its failure is reported in the next loop turn. */
    PROGRAM_UNAPPROVED,
    PROGRAM_UNQUEUED, /* Redis or the workers are away. It is tried at each tick, for a while. */
    PROGRAM_QUEUED,
    PROGRAM_SENT, /* To the worker that took its ticket, which has yet to reply. */
    PROGRAM_HELD, /* By that worker, until a core is free. */
    PROGRAM_STARTED,
};

struct hub_program {
    struct hub *hub;
    TAILQ_ENTRY(hub_program) link;
    const struct hub_program_handlers *handlers;
    void *context;
    uv_timer_t timer; /* For its deadline or its refusal. The call is freed once this has closed. */
    enum program_state state;
    uint64_t stalled_ms; /* In this state, counted in ticks so that a stop of this process adds nothing. */
    uint64_t arrived_at_ms;
    struct failure *failure; /* Why it is refused or unqueued, if that is known. */

    char user[ID_SIZE];
    json_t *request; /* For the worker: {id, by, cases, fallback_timeout_s}. */
    json_t *body;    /* The fields of `run`. */
    struct holding open, open_bytes;
    struct program_approval *approval;

    char number[24]; /* A new one for each worker, so that an earlier one's words are ignored. */
    struct bus_ticket ticket;
    struct bus_call *adding;
    bool was_queued, is_probe;
    char run[HUB_ID_SIZE];
    struct json_stream *stream;
    json_t *answer; /* The worker's: {results}, {error} or {again}. */
    int lost_workers;
};

static struct metric waiting = {"kernelgate_programs_waiting",
                                "Calls to run programs that have yet to start."};
static struct metric calls = {"kernelgate_program_calls_total", "Calls to run programs, by how they ended.",
                              "outcome"};
static struct metric waited = {"kernelgate_program_wait_seconds_total",
                               "How long the calls that started had waited."};

static bool is_waiting(enum program_state state)
{
    return state != PROGRAM_REFUSED && state != PROGRAM_STARTED;
}

static bool has_ticket(const struct hub_program *program)
{
    return program->state == PROGRAM_QUEUED || program->state == PROGRAM_UNQUEUED;
}

static void enter(struct hub_program *program, enum program_state state)
{
    metric_add(&waiting, NULL, is_waiting(state) - is_waiting(program->state));
    if (state != program->state)
        program->stalled_ms = 0;
    program->state = state;
}

static void note_failure(struct hub_program *program, const struct failure *failure)
{
    free(program->failure);
    program->failure = failure ? (struct failure *)memory_copy(failure, sizeof *failure) : NULL;
}

static void stop_adding(struct hub_program *program)
{
    bus_cancel(program->adding);
    program->adding = NULL;
}

/* Takes the call away from the person, the queue or the worker that has it. */
static void withdraw(struct hub_program *program)
{
    program_approval_cancel(program->approval);
    program->approval = NULL;
    stop_adding(program);
    if (has_ticket(program))
        bus_drop_ticket(program->hub->bus, &program->ticket);
    table_remove(&program->hub->programs.by_number, program->number);
    json_stream_close(program->stream);
    program->stream = NULL;
    program->run[0] = '\0';
}

static void on_timer_closed(uv_handle_t *timer)
{
    struct hub_program *program = timer->data;
    hub_release(program->hub);
    json_decref(program->request);
    json_decref(program->body);
    json_decref(program->answer);
    free(program->failure);
    free(program);
}

/* It stays readable until the end of this loop turn. */
static void end(struct hub_program *program, const char *outcome)
{
    metric_add(&calls, outcome, 1);
    withdraw(program);
    enter(program, PROGRAM_REFUSED);
    holding_remove(&program->open);
    holding_remove(&program->open_bytes);
    TAILQ_REMOVE(&program->hub->programs.all, program, link);
    uv_close((uv_handle_t *)&program->timer, on_timer_closed);
}

static void fail(struct hub_program *program, const struct failure *failure)
{
    end(program, failure_code_name(failure->code));
    program->handlers->on_done(program->context, NULL, failure);
}

static void on_refusal_due(uv_timer_t *timer)
{
    struct hub_program *program = timer->data;
    fail(program, program->failure);
}

/* Fails it in the next loop turn, so that no door's handler runs while the calls are being walked. */
static void refuse(struct hub_program *program, const struct failure *failure)
{
    withdraw(program);
    enter(program, PROGRAM_REFUSED);
    if (failure != program->failure)
        note_failure(program, failure);
    uv_timer_start(&program->timer, on_refusal_due, 0, 0);
}

static void on_deadline(uv_timer_t *timer)
{
    struct hub_program *program = timer->data;
    end(program, "late");
    program->handlers->on_late(program->context);
}

void hub_cancel_program(struct hub_program *program)
{
    if (program)
        end(program, "cancelled");
}

/* The queue */

static void explain_lack(const struct hub_program *program, const char *lack, struct failure *failure)
{
    if (text_equal(lack, "environment")) {
        failure_set(failure, FAILURE_BAD_REQUEST, "No worker has the environment `%s`.",
                    program->ticket.environment);
        failure_hint(failure, "Leave `environment` out, or name one that the operator offers.");
    } else if (text_equal(lack, "upgrade")) {
        failure_set(failure, FAILURE_NO_CAPACITY,
                    "The workers are of an earlier version, which runs no programs.");
        failure_hint(failure, "The operator must upgrade at least one. Until then, use POST /v1/execute.");
    } else {
        failure_set(failure, FAILURE_NO_CAPACITY, "No worker is taking programs.");
        failure_hint(failure, "Try again when the operator has started one.");
    }
}

static void unqueue_all(struct hub *hub, const char *environment, const struct failure *failure)
{
    struct hub_program *program;
    TAILQ_FOREACH(program, &hub->programs.all, link)
    {
        if (program->state == PROGRAM_QUEUED &&
            (!environment || text_equal(environment, program->ticket.environment))) {
            stop_adding(program);
            enter(program, PROGRAM_UNQUEUED);
            note_failure(program, failure);
        }
    }
}

static void on_added(void *context, json_t *result, const struct failure *failure)
{
    struct hub_program *program = context;
    const char *lack = json_get_text(result, "lacks");
    struct failure lacking;
    program->adding = NULL;
    if (lack) {
        explain_lack(program, lack, &lacking);
        failure = &lacking;
    }
    /* What happened to this ticket has happened to those before it. */
    if (program->is_probe && (failure || json_get_flag(result, "added", false)))
        unqueue_all(program->hub, program->ticket.environment, failure);
    /* Waiting helps if the workers are being restarted or replaced, but not if none ever could run it. */
    if (lack && !text_equal(lack, "worker") && !program->was_queued &&
        !heartbeats_expect_sessions(program->hub)) {
        refuse(program, failure);
        return;
    }
    program->was_queued |= !failure;
    enter(program, failure ? PROGRAM_UNQUEUED : PROGRAM_QUEUED);
    note_failure(program, failure);
}

static void add_ticket(struct hub_program *program, bool is_probe)
{
    program->is_probe = is_probe;
    program->adding = bus_add_ticket(program->hub->bus, &program->ticket, on_added, program);
}

static void enqueue(struct hub_program *program)
{
    struct hub *hub = program->hub;
    snprintf(program->number, sizeof program->number, "%" PRIu64, ++hub->call_count);
    table_put(&hub->programs.by_number, program->number, program);
    enter(program, PROGRAM_QUEUED);
    add_ticket(program, false);
}

static void requeue(struct hub_program *program)
{
    withdraw(program);
    json_decref(program->answer);
    program->answer = NULL;
    enqueue(program);
}

/* The worker */

static void lose_worker(struct hub_program *program)
{
    if (program->state != PROGRAM_STARTED && ++program->lost_workers < MAX_LOST_WORKERS) {
        requeue(program);
        return;
    }
    json_t *entry = json_pack("{ss sO ss}", "action", "run", "program",
                              json_object_get(program->request, "id"), "outcome", "lost");
    json_object_update(entry, json_object_get(program->request, "by"));
    journal_audit(program->hub->bus, entry);
    struct failure failure;
    failure_set(&failure, FAILURE_UNAVAILABLE,
                "The program's worker died or could no longer be reached, so there is no result.");
    failure_hint(&failure, "This says nothing about the program: run it again.");
    refuse(program, &failure);
}

static void on_answer(void *context, json_t *answer)
{
    ((struct hub_program *)context)->answer = json_incref(answer);
}

static void on_stream_closed(void *context, const struct failure *cause)
{
    struct hub_program *program = context;
    struct failure failure;
    program->stream = NULL;
    if (!program->answer) {
        lose_worker(program);
    } else if (json_object_get(program->answer, "again")) {
        requeue(program);
    } else if (json_object_get(program->answer, "error")) {
        failure_from_json(&failure, json_object_get(program->answer, "error"));
        fail(program, &failure);
    } else {
        end(program, "ok");
        program->handlers->on_done(program->context, program->answer, NULL);
    }
}

static void send_to_worker(struct hub_program *program, const char *run)
{
    static const struct json_stream_handlers handlers = {on_answer, on_stream_closed};
    struct hub *hub = program->hub;
    stop_adding(program);
    enter(program, PROGRAM_SENT);
    program->was_queued = true;
    snprintf(program->run, sizeof program->run, "%s", run);
    program->stream = json_stream_new(hub->loop, hub->streams, program->user, NULL, &handlers, program);
    json_object_set_new(program->request, "stream",
                        json_string(stream_name(json_stream_base(program->stream))));
    if (json_stream_is_small(program->body))
        json_object_set(program->request, "body", program->body);
    bus_send_program(hub->bus, run, hub->id, program->number, program->request);
}

static void take_reply(struct hub_program *program, const struct bus_reply *reply)
{
    const char *peer = json_get_text(reply->fields, "stream");
    if (!peer) {
        requeue(program);
        return;
    }
    enter(program, PROGRAM_HELD);
    stream_connect(json_stream_base(program->stream), peer, reply->fields, NULL, 0);
    if (!json_object_get(program->request, "body"))
        json_stream_send(program->stream, program->body);
}

static void note_start(struct hub_program *program)
{
    enter(program, PROGRAM_STARTED);
    uv_timer_stop(&program->timer);
    metric_add(&waited, NULL, (double)(uv_now(program->hub->loop) - program->arrived_at_ms) / 1000);
    if (program->handlers->on_started)
        program->handlers->on_started(program->context);
}

void programs_on_reply(struct hub *hub, const struct bus_reply *reply)
{
    struct hub_program *program = table_get(&hub->programs.by_number, reply->number);
    const char *run = json_get_text(reply->fields, "run");
    if (hub->closing)
        return;
    if (reply->kind == BUS_REPLY_TURN && program && has_ticket(program))
        send_to_worker(program, run);
    else if (reply->kind == BUS_REPLY_TURN)
        bus_send_program(hub->bus, run, hub->id, reply->number, NULL);
    else if (program && program->state == PROGRAM_SENT)
        take_reply(program, reply);
    else if (program && program->state == PROGRAM_HELD && reply->kind == BUS_REPLY_WAIT)
        note_start(program);
    else if (!program && reply->kind == BUS_REPLY_OK)
        streams_close_unwanted(hub, reply->fields);
}

void programs_note_worker_gone(struct hub *hub, const char *run)
{
    struct hub_program *program;
    TAILQ_FOREACH(program, &hub->programs.all, link)
    {
        /* One whose stream has closed is about to be told so, and may have its answer. */
        if (text_equal(program->run, run) && json_stream_base(program->stream))
            lose_worker(program);
    }
}

void programs_note_outage(struct hub *hub)
{
    struct hub_program *program;
    unqueue_all(hub, NULL, NULL);
    TAILQ_FOREACH(program, &hub->programs.all, link)
    {
        if (program->state == PROGRAM_SENT)
            requeue(program);
    }
}

/* Ticks */

static void retry_or_give_up(struct hub_program *program)
{
    struct hub *hub = program->hub;
    struct failure failure;
    bool is_up = bus_is_up(hub->bus);
    if (program->stalled_ms > hub->request_timeout_ms && !is_up) {
        failure_set(&failure, FAILURE_UNAVAILABLE, "Redis is not answering, so the program was not run.");
        refuse(program, &failure);
    } else if (program->stalled_ms > hub->request_timeout_ms && program->failure &&
               !heartbeats_expect_sessions(hub)) {
        refuse(program, program->failure);
    } else if (is_up && !program->adding) {
        add_ticket(program, false);
    }
}

/* Adding each queue's newest ticket again shows whether Redis still has it, and a worker to take it. */
static void probe_queues(struct hub *hub)
{
    struct table probed = {0};
    struct hub_program *program;
    TAILQ_FOREACH_REVERSE(program, &hub->programs.all, program_list, link)
    {
        if (program->state != PROGRAM_QUEUED || program->adding ||
            table_get(&probed, program->ticket.environment))
            continue;
        table_put(&probed, program->ticket.environment, program);
        add_ticket(program, true);
    }
    table_free(&probed);
}

static void on_tick(uv_timer_t *timer)
{
    struct hub *hub = timer->data;
    struct hub_program *program;
    TAILQ_FOREACH(program, &hub->programs.all, link)
    {
        program->stalled_ms += uv_timer_get_repeat(timer);
        if (program->state == PROGRAM_UNQUEUED)
            retry_or_give_up(program);
        else if (program->state == PROGRAM_SENT && program->stalled_ms > hub->request_timeout_ms)
            lose_worker(program);
    }
    probe_queues(hub);
}

void programs_start(struct hub *hub)
{
    uint64_t tick_ms = MIN(MAX_TICK_MS, hub->request_timeout_ms / TICKS_IN_TIMEOUT);
    hub->references++;
    TAILQ_INIT(&hub->programs.all);
    uv_timer_init(hub->loop, &hub->programs.timer);
    hub->programs.timer.data = hub;
    uv_timer_start(&hub->programs.timer, on_tick, tick_ms, tick_ms);
    metric_set(&waiting, NULL, 0);
}

static void on_tick_closed(uv_handle_t *timer)
{
    hub_release(timer->data);
}

void programs_stop(struct hub *hub)
{
    struct failure failure;
    failure_set(&failure, FAILURE_UNAVAILABLE, "The gateway is stopping.");
    while (!TAILQ_EMPTY(&hub->programs.all))
        fail(TAILQ_FIRST(&hub->programs.all), &failure);
    uv_close((uv_handle_t *)&hub->programs.timer, on_tick_closed);
}

/* New calls */

static int make_room(struct hub_program *program, struct failure *failure)
{
    struct hub *hub = program->hub;
    struct programs *programs = &hub->programs;
    size_t bytes = json_rough_size(program->body, SIZE_MAX);
    size_t max_calls = (size_t)settings_integer(hub->settings, "quota.open_programs");
    size_t max_bytes = (size_t)(settings_number(hub->settings, "quota.open_programs_mb") * 1e6);
    bool is_too_many = !shares_have_room(&programs->open, program->user, 1, max_calls);
    if (is_too_many || !shares_have_room(&programs->open_bytes, program->user, bytes, max_bytes)) {
        failure_set(failure, FAILURE_RATE_LIMITED, "Your programs fill your share of this gateway's queue.");
        return failure_hint(failure,
                            "Wait for some of them, or have the operator raise quota.open_programs%s.",
                            is_too_many ? "" : "_mb");
    }
    shares_add(&programs->open, &program->open, program->user, 1);
    shares_add(&programs->open_bytes, &program->open_bytes, program->user, bytes);
    return 0;
}

static int admit(struct hub_program *program, const struct caller *caller, json_t *request,
                 struct failure *failure)
{
    struct hub *hub = program->hub;
    if (hub->closing)
        return failure_set(failure, FAILURE_UNAVAILABLE, "The gateway is stopping.");
    snprintf(program->user, sizeof program->user, "%s", caller->user);
    program->body = program_check(caller, request, failure);
    if (!program->body || make_room(program, failure) != 0)
        return failure->code;
    hub->programs.last_arrival = bus_next_arrival(hub->bus, hub->programs.last_arrival);
    program->ticket =
        (struct bus_ticket){.environment = request_environment(program->body),
                            .user = program->user,
                            .gateway = hub->id,
                            .number = program->number,
                            .cases = MAX(1, json_array_size(json_object_get(program->body, "cases"))),
                            .arrival = hub->programs.last_arrival};
    char id[25];
    crypto_random_hex(id, sizeof id);
    program->request = json_pack("{ss so sI sf}", "id", id, "by", caller_by_json(caller), "cases",
                                 (json_int_t)program->ticket.cases, "fallback_timeout_s",
                                 settings_number(hub->settings, "gateway.execute_timeout_s"));
    return 0;
}

static void on_decided(void *context, const struct failure *refusal)
{
    struct hub_program *program = context;
    program->approval = NULL;
    if (refusal)
        fail(program, refusal);
    else
        enqueue(program);
}

struct hub_program *hub_run_program(struct hub *hub, const struct caller *caller, json_t *request,
                                    uint64_t start_within_ms, const struct hub_program_handlers *handlers,
                                    void *context)
{
    struct hub_program *program = memory_new(sizeof *program);
    struct failure failure;
    *program = (struct hub_program){
        .hub = hub, .handlers = handlers, .context = context, .arrived_at_ms = uv_now(hub->loop)};
    hub->references++;
    TAILQ_INSERT_TAIL(&hub->programs.all, program, link);
    uv_timer_init(hub->loop, &program->timer);
    program->timer.data = program;
    if (admit(program, caller, request, &failure) != 0) {
        refuse(program, &failure);
        return program;
    }
    if (start_within_ms > 0)
        uv_timer_start(&program->timer, on_deadline, start_within_ms, 0);
    if (!caller->approval)
        enqueue(program);
    else if ((program->approval =
                  program_approval_ask(hub, caller, program->body, on_decided, program, &failure)))
        enter(program, PROGRAM_UNAPPROVED);
    else
        refuse(program, &failure);
    return program;
}
