/*
 * /run_code: one program, through the queue.
 *
 * verl gives up after `compile_timeout + run_timeout + 10` seconds of silence and scores that as a failed
 * test, but it tries again after a 504. So a call that has not started just before then gets 504, and one
 * that starts so late that it may end after then gets its headers at once, and spaces until its JSON is
 * ready.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "gateway/doors/sandbox_fusion/sandbox_fusion.h"
#include "gateway/hub/programs.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

#define TEST_FILE "test_kernelgate_main.py"

enum {
    DEFAULT_TIMEOUT_S = 10,
    CALLERS_SLACK_S = 10,
    MARGIN_S = 2, /* For the request's way here, and the reply's way back. */
    FILLER_MS = 1000,
    KILLED = -9
};

struct call {
    struct http_request *request;
    struct hub_program *program;
    uint64_t late_at_ms; /* If it starts after this, it may end after its caller would give up. */
    bool is_pytest, started;
};

static double timeout_s(const struct http_request *request, const char *name)
{
    return json_get_number(request->json, name, DEFAULT_TIMEOUT_S);
}

static bool has_language(const struct http_request *request, const char *language)
{
    return text_equal(json_get_text(request->json, "language"), language);
}

static json_t *error_reply(const char *message)
{
    json_t *body = fusion_reply_new("SandboxError", message);
    json_object_update_new(body, json_pack("{sn sn}", "compile_result", "run_result"));
    return body;
}

/* Python reports this with the same exit status as pytest does a failed test. */
static bool lacks_pytest(const json_t *result)
{
    const char *errors = json_get_text(result, "stderr");
    return json_string_length(json_object_get(result, "stdout")) == 0 && errors &&
           strstr(errors, ": No module named pytest\n");
}

static json_t *verdict_reply(const json_t *result)
{
    const char *message = json_get_text(result, "message");
    bool timed_out = text_equal(json_get_text(result, "status"), "timeout");
    json_int_t exit_code = json_get_integer(result, "exit_code", KILLED);
    const json_t *usage = json_object_get(result, "usage");

    json_t *body = fusion_reply_new(exit_code == 0 ? "Success" : "Failed", message ? message : "");
    json_t *run = json_pack("{ss sf sf so sO sO}", "status", timed_out ? "TimeLimitExceeded" : "Finished",
                            "execution_time", json_get_number(usage, "wall_ms", 0) / 1000, "cpu_time",
                            json_get_number(usage, "cpu_ms", 0) / 1000, "return_code",
                            timed_out ? json_null() : json_integer(exit_code), "stdout",
                            json_object_get(result, "stdout"), "stderr", json_object_get(result, "stderr"));
    json_object_update_new(body, json_pack("{sn so sO*}", "compile_result", "run_result", run, "files",
                                           json_object_get(result, "files")));
    return body;
}

static void on_done(void *context, json_t *ok, const struct failure *failure)
{
    struct call *call = context;
    struct http_request *request = call->request;
    bool has_begun = http_has_begun(request), started = call->started, is_pytest = call->is_pytest;
    free(call);
    if (failure && !has_begun && !(started && failure->code == FAILURE_UNAVAILABLE)) {
        http_fail(request, failure);
        return;
    }
    const json_t *result = json_array_get(json_object_get(ok, "results"), 0);
    json_t *body;
    if (failure)
        body = error_reply(failure->message);
    else if (is_pytest && lacks_pytest(result))
        body = error_reply("The worker's Python has no pytest. Its operator can add it to python.packages.");
    else
        body = verdict_reply(result);
    if (has_begun)
        http_end_json(request, body);
    else
        http_reply_json(request, 200, body);
}

static void on_late(void *context)
{
    struct call *call = context;
    struct http_request *request = call->request;
    free(call);
    http_refuse(request, FAILURE_NO_CAPACITY, "No worker started the program in time, so it did not run.");
}

static void on_started(void *context)
{
    struct call *call = context;
    struct http_request *request = call->request;
    call->started = true;
    if (uv_now(request->gateway->loop) < call->late_at_ms)
        return;
    http_begin(request, 200, "application/json", -1);
    http_write(request, " ", 1);
    http_keep_alive(request, FILLER_MS, " ");
}

static void on_gone(void *arg)
{
    struct call *call = arg;
    hub_cancel_program(call->program);
    http_abort(call->request);
    free(call);
}

static json_t *program_of(const struct http_request *request)
{
    json_t *code = json_object_get(request->json, "code"), *files = fusion_files(request);
    json_t *program = json_pack(
        "{so sO* sO* sf}", "files", files, "fetch", json_object_get(request->json, "fetch_files"), "stdin",
        json_object_get(request->json, "stdin"), "timeout_s", timeout_s(request, "run_timeout"));
    double memory_mb = json_get_number(request->json, "memory_limit_MB", 0);
    if (memory_mb > 0)
        json_object_set_new(program, "memory_mb", json_real(ceil(memory_mb)));
    if (!has_language(request, "pytest")) {
        json_object_set(program, has_language(request, "bash") ? "command" : "code", code);
        return program;
    }
    struct buffer encoded = {0};
    base64_append(&encoded, json_string_value(code), json_string_length(code));
    json_object_set_new(files, TEST_FILE, json_from_bytes(encoded.data, encoded.size));
    buffer_free(&encoded);
    json_object_set_new(program, "command", json_string("exec python -m pytest " TEST_FILE));
    return program;
}

void fusion_run_code(struct http_request *request)
{
    static const struct hub_program_handlers handlers = {on_done, on_late, on_started};
    uint64_t spare_ms =
        (uint64_t)((timeout_s(request, "compile_timeout") + CALLERS_SLACK_S - MARGIN_S) * 1000);
    uint64_t patience_ms = spare_ms + (uint64_t)(timeout_s(request, "run_timeout") * 1000);
    struct call *call = memory_new(sizeof *call);
    *call = (struct call){.request = request,
                          .late_at_ms = uv_now(request->gateway->loop) + spare_ms - MARGIN_S * 1000ULL,
                          .is_pytest = has_language(request, "pytest")};
    json_t *program = program_of(request);
    call->program =
        hub_run_program(request->gateway->hub, request->caller, program, patience_ms, &handlers, call);
    json_decref(program);
    /* The call may wait for long, and the hub has kept what it needs. */
    buffer_free(&request->body);
    json_object_clear(request->json);
    http_on_gone(request, on_gone, call);
}
