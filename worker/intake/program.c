/* One call on a worker: its body arrives and is checked, its cases run, and its answer goes back. */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernelgate/json.h"
#include "kernelgate/json_stream.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/intake/internal.h"
#include "worker/policy/policy.h"
#include "worker/programs/runner.h"

struct running_case {
    struct program *program;
    LIST_ENTRY(running_case) link;
    size_t index;
    uint64_t started_ms;
    struct run *run;
    struct holding core;
};

struct program *program_new(struct intake *intake, const char *ticket, const char *user, size_t cases)
{
    struct program *program = memory_new(sizeof *program);
    *program = (struct program){.intake = intake, .cases = cases, .since_ms = uv_now(intake->parts.loop)};
    snprintf(program->ticket, sizeof program->ticket, "%s", ticket);
    snprintf(program->user, sizeof program->user, "%s", user);
    TAILQ_INSERT_TAIL(&intake->programs, program, link);
    intake->count++;
    return program;
}

static void case_free(struct running_case *running)
{
    LIST_REMOVE(running, link);
    holding_remove(&running->core);
    free(running);
}

static void stop_work(struct program *program)
{
    policy_cancel(program->check);
    program->check = NULL;
    for (struct running_case *running = LIST_FIRST(&program->running), *next; running; running = next) {
        next = LIST_NEXT(running, link);
        runner_cancel(running->run);
        case_free(running);
    }
    json_decref(program->body);
    json_decref(program->results);
    program->body = program->results = NULL;
}

void program_free(struct program *program)
{
    stop_work(program);
    json_stream_close(program->stream);
    TAILQ_REMOVE(&program->intake->programs, program, link);
    program->intake->count--;
    json_decref(program->request);
    free(program);
}

/* Takes `value`. The program is freed when its stream has closed. */
static void answer(struct program *program, json_t *value)
{
    stop_work(program);
    program->state = PROGRAM_ANSWERED;
    json_stream_send_last(program->stream, value);
    json_decref(value);
}

void program_hand_back(struct program *program)
{
    assert(program->state == PROGRAM_ARRIVING || program->state == PROGRAM_READY);
    answer(program, json_pack("{sb}", "again", true));
}

void program_fail(struct program *program, const struct failure *failure)
{
    record_program(program, program->state == PROGRAM_STARTED ? "failed" : "refused", failure);
    answer(program, json_pack("{so}", "error", failure_to_json(failure)));
}

static void on_case_done(void *context, json_t *result, const struct failure *failure)
{
    struct running_case *running = context;
    struct program *program = running->program;
    size_t index = running->index;
    struct failure too_large;
    case_free(running);
    if (result)
        record_case(result);
    if (failure) {
        program_fail(program, failure);
    } else if (program_keep_result(program, index, result, &too_large) != 0) {
        program_fail(program, &too_large);
    } else if (++program->ended_cases == program->cases) {
        record_program(program, NULL, NULL);
        answer(program, json_pack("{sO}", "results", program->results));
    }
    intake_advance(program->intake);
}

void program_start_case(struct program *program)
{
    struct intake *intake = program->intake;
    struct running_case *running = memory_new(sizeof *running);
    struct failure failure;
    *running = (struct running_case){
        .program = program, .index = program->started_cases++, .started_ms = uv_now(intake->parts.loop)};
    running->run = runner_run(intake->runner, program->body, running->index, on_case_done, running, &failure);
    if (!running->run) {
        free(running);
        program_fail(program, &failure);
        return;
    }
    LIST_INSERT_HEAD(&program->running, running, link);
    shares_add(&intake->running, &running->core, program->user, 1);
    if (program->state == PROGRAM_READY)
        bus_tell_started(intake->parts.bus, program->ticket);
    program->state = PROGRAM_STARTED;
}

int program_count_cases_older_than(const struct program *program, uint64_t age_ms)
{
    int count = 0;
    const struct running_case *running;
    LIST_FOREACH(running, &program->running, link)
    count += uv_now(program->intake->parts.loop) - running->started_ms >= age_ms;
    return count;
}

static void on_checked(void *context, json_t *report, const struct failure *refusal)
{
    struct program *program = context;
    program->check = NULL;
    if (refusal) {
        program_fail(program, refusal);
    } else {
        program->state = PROGRAM_READY;
        program->since_ms = uv_now(program->intake->parts.loop);
    }
    intake_advance(program->intake);
}

/* A program's Python files are its code too: a test runner, for one, has no other. */
static int start_check(struct program *program, struct failure *failure)
{
    json_t *request = json_copy(program->body), *modules = json_object(), *content;
    const char *path;
    size_t bytes = 0;
    json_object_foreach(json_object_get(program->body, "files"), path, content)
    {
        const char *suffix = strrchr(path, '.');
        if (text_equal(suffix, ".py")) {
            json_object_set(modules, path, content);
            bytes += json_string_length(content) / 4 * 3;
        }
    }
    json_object_set_new(request, "modules", modules);
    if (bytes <= CODE_MAX_BYTES)
        program->check = policy_check(program->intake->parts.policy, request_environment(program->body),
                                      request, on_checked, program);
    json_decref(request);
    if (program->check)
        return 0;
    return failure_set(failure, FAILURE_TOO_LARGE,
                       "The operator's policy can check at most %d bytes of .py files.", CODE_MAX_BYTES);
}

static void on_body(void *context, json_t *body)
{
    struct program *program = context;
    struct policy *policy = program->intake->parts.policy;
    struct failure failure;
    if (program->state != PROGRAM_ARRIVING)
        return;
    program->body = json_incref(body);
    size_t input_bytes = json_rough_size(json_object_get(body, "cases"), SIZE_MAX);
    program->case_bytes = json_rough_size(body, SIZE_MAX) - input_bytes + input_bytes / program->cases;
    if (program_apply_limits(program, &failure) != 0 ||
        (policy_applies(policy, body) && start_check(program, &failure) != 0))
        on_checked(program, NULL, &failure);
    else if (!program->check)
        on_checked(program, NULL, NULL);
}

static void on_stream_closed(void *context, const struct failure *failure)
{
    struct program *program = context;
    struct intake *intake = program->intake;
    program->stream = NULL;
    if (program->state == PROGRAM_STARTED)
        record_program(program, "cancelled", NULL);
    program_free(program);
    intake_advance(intake);
}

void program_accept(struct program *program, struct bus_request *request)
{
    static const struct json_stream_handlers handlers = {on_body, on_stream_closed};
    const struct intake_parts *parts = &program->intake->parts;
    program->state = PROGRAM_ARRIVING;
    program->request = json_incref(request->body);
    program->stream = json_stream_new(parts->loop, bus_worker_streams(parts->bus), program->user,
                                      json_get_text(program->request, "stream"), &handlers, program);
    bus_reply(request, json_pack("{ss}", "stream", stream_name(json_stream_base(program->stream))));
    if (json_object_get(program->request, "body"))
        on_body(program, json_object_get(program->request, "body"));
}
