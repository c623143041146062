/*
 * /run_jupyter: makes a session, writes the files, runs the cells in turn, reads the files that are wanted
 * and closes the session. A cell that raises does not stop the rest; one that is stopped or crashes does.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "gateway/doors/sandbox_fusion/sandbox_fusion.h"
#include "gateway/run/ceiling.h"
#include "gateway/run/ending.h"
#include "gateway/run/run.h"
#include "gateway/transfer/transfer.h"
#include "kernelgate/crypto.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

enum {
    TOTAL_TIMEOUT_S = 45,
    IDLE_TIMEOUT_S = 300, /* Clears away the session if its gateway dies. */
    RETRY_MS = 250,
    ROOM_PATIENCE_MS = 30000,
    NAME_SIZE = 25
};

struct call {
    struct http_request *request;
    struct caller caller;
    char session[NAME_SIZE];
    uv_timer_t retry; /* Closing it frees the call. */
    uint64_t began_ms;

    /* At most one of these is set: the step that is under way. */
    struct hub_call *creation;
    struct transfer *transfer;
    struct run *run;

    bool has_session; /* Or it may have. */
    bool has_run;
    json_t *unwritten; /* Path to bytes. */
    json_t *cells, *fetched;
    size_t fetch_index, fetched_bytes, output_bytes;
    double spent_s;
};

static void on_closed(uv_handle_t *retry)
{
    struct call *call = retry->data;
    json_decref(call->unwritten);
    json_decref(call->cells);
    json_decref(call->fetched);
    free(call);
}

static void release(struct call *call)
{
    if (call->has_session) {
        json_t *close = json_pack("{ss ss}", "type", "close", "session", call->session);
        hub_request(call->request->gateway->hub, &call->caller, close, NULL, NULL);
        json_decref(close);
    }
    uv_close((uv_handle_t *)&call->retry, on_closed);
}

static void on_gone(void *arg)
{
    struct call *call = arg;
    hub_cancel(call->creation);
    transfer_cancel(call->transfer);
    if (call->run)
        run_cancel(call->run, false);
    release(call);
    http_abort(call->request);
}

/* `ending` is the driver's status, and `message` is empty only if every cell ran to its end. */
static void reply(struct call *call, const char *ending, const char *message)
{
    bool failed = message[0] != '\0';
    json_t *body = fusion_reply_new(text_equal(ending, "Error") ? "SandboxError"
                                    : failed                    ? "Failed"
                                                                : "Success",
                                    message);
    json_t *driver =
        json_pack("{ss sf so ss sO}", "status", ending, "execution_time", call->spent_s, "return_code",
                  text_equal(ending, "Finished") ? json_integer(failed) : json_null(), "stdout", "", "stderr",
                  json_object_get(body, "message"));
    json_object_update_new(
        body, json_pack("{so sO sO}", "driver", driver, "cells", call->cells, "files", call->fetched));
    release(call);
    http_reply_json(call->request, 200, body);
}

static void fail(struct call *call, const struct failure *failure)
{
    if (call->has_run && (failure_retryable(failure->code) || failure->code == FAILURE_NOT_FOUND)) {
        reply(call, "Error", failure->message);
        return;
    }
    release(call);
    http_fail(call->request, failure);
}

static struct transfer_target target_of(struct call *call, const char *path)
{
    return (struct transfer_target){call->request->gateway->hub, &call->caller, call->session, path};
}

static const char *path_to_fetch(const struct call *call)
{
    return json_string_value(
        json_array_get(json_object_get(call->request->json, "fetch_files"), call->fetch_index));
}

static void advance(struct call *call);

static void on_fetched(void *context, json_t *entry, const char *data, size_t size,
                       const struct failure *failure)
{
    struct call *call = context;
    call->transfer = NULL;
    /* A missing file is left out, and so is a folder. */
    if (failure && failure->code != FAILURE_NOT_FOUND && failure->code != FAILURE_BAD_REQUEST) {
        fail(call, failure);
        return;
    }
    if (!failure) {
        struct buffer text = {0};
        base64_append(&text, data, size);
        json_object_set_new(call->fetched, path_to_fetch(call), json_from_bytes(text.data, text.size));
        buffer_free(&text);
        call->fetched_bytes += size;
    }
    call->fetch_index++;
    advance(call);
}

static json_t *describe_cell(const json_t *result)
{
    json_t *display = json_copy(json_object_get(result, "displays")), *error = json_array();
    if (json_is_object(json_object_get(result, "result")))
        json_array_append(display, json_object_get(result, "result"));
    if (json_is_object(json_object_get(result, "exception")))
        json_array_append(error, json_object_get(result, "exception"));
    return json_pack("{sO sO so so}", "stdout", json_object_get(result, "stdout"), "stderr",
                     json_object_get(result, "stderr"), "display", display, "error", error);
}

static void on_ran(void *arg, json_t *result, const struct failure *failure)
{
    struct call *call = arg;
    call->run = NULL;
    if (failure) {
        fail(call, failure);
        return;
    }
    json_t *cell = describe_cell(result);
    json_array_append_new(call->cells, cell);
    call->spent_s += json_get_number(json_object_get(result, "usage"), "wall_ms", 0) / 1000;
    size_t most = (size_t)(settings_number(call->request->gateway->settings, "limits.output_mb") * 1e6);
    call->output_bytes += json_rough_size(cell, most);

    const char *status = json_get_text(result, "status");
    char *ending = ending_describe(result);
    if (ending && text_equal(status, "timeout"))
        reply(call, "TimeLimitExceeded", ending);
    else if (ending)
        reply(call, text_equal(status, "lost") ? "Error" : "Finished", ending);
    else if (call->output_bytes > most || json_get_integer(result, "truncated_bytes", 0) > 0)
        reply(call, "Finished", "The cells gave more output than limits.output_mb allows.");
    else if (json_get_flag(result, "incomplete", false))
        reply(call, "Error", "Some of the output was no longer kept.");
    else
        advance(call);
    free(ending);
}

static void run_cell(struct call *call, json_t *code)
{
    static const struct run_handlers handlers = {.on_end = on_ran};
    struct http_request *request = call->request;
    double left_s = json_get_number(request->json, "total_timeout", TOTAL_TIMEOUT_S) - call->spent_s;
    double cell_s = json_get_number(request->json, "cell_timeout", 0);
    if (left_s < 0.001) {
        reply(call, "TimeLimitExceeded", "The cells ran past `total_timeout`.");
        return;
    }
    double timeout_s = cell_s > 0 ? fmin(fmax(cell_s, 0.001), left_s) : left_s;
    json_t *execute =
        json_pack("{ss sO sf sb}", "session", call->session, "code", code, "timeout_s",
                  ceiling_apply(request->gateway, "limits.max_timeout_s", timeout_s), "interactive", false);
    call->has_run = true;
    call->run = run_start(request->gateway, &call->caller, execute, &(struct run_options){.collect = true},
                          &handlers, call);
    json_decref(execute);
}

static void on_written(void *context, json_t *ok, const struct failure *failure)
{
    struct call *call = context;
    call->transfer = NULL;
    if (failure)
        fail(call, failure);
    else
        advance(call);
}

static void advance(struct call *call)
{
    void *file = json_object_iter(call->unwritten);
    json_t *code =
        json_array_get(json_object_get(call->request->json, "cells"), json_array_size(call->cells));
    if (file) {
        struct transfer_target target = target_of(call, json_object_iter_key(file));
        const json_t *bytes = json_object_iter_value(file);
        call->transfer =
            transfer_write(&target, json_string_value(bytes), json_string_length(bytes), on_written, call);
        json_object_del(call->unwritten, target.path);
    } else if (code) {
        run_cell(call, code);
    } else if (path_to_fetch(call)) {
        struct transfer_target target = target_of(call, path_to_fetch(call));
        call->transfer = transfer_read(&target, REQUEST_MAX_BYTES - call->fetched_bytes, on_fetched, call);
    } else {
        reply(call, "Finished", "");
    }
}

static void create_session(uv_timer_t *retry);

static void on_created(void *context, json_t *ok, const struct failure *failure)
{
    struct call *call = context;
    call->creation = NULL;
    call->has_session = !failure || failure->code == FAILURE_UNAVAILABLE;
    if (!failure)
        advance(call);
    else if (failure_retryable(failure->code) && !call->has_session &&
             uv_now(call->retry.loop) < call->began_ms + ROOM_PATIENCE_MS)
        uv_timer_start(&call->retry, create_session, RETRY_MS, 0);
    else
        fail(call, failure);
}

static void create_session(uv_timer_t *retry)
{
    struct call *call = retry->data;
    struct gateway *gateway = call->request->gateway;
    json_t *create = json_pack("{ss ss sb ss sf s{ss}}", "type", "create", "session", call->session,
                               "recovery", false, "on_expiry", "close", "idle_timeout_s",
                               ceiling_apply(gateway, "limits.max_idle_timeout_s", IDLE_TIMEOUT_S), "labels",
                               "door", "sandbox_fusion");
    call->has_session = true;
    call->creation = hub_request(gateway->hub, &call->caller, create, on_created, call);
    json_decref(create);
}

/* Leaves each file's bytes in place of its base64. */
static int decode_files(json_t *files, struct failure *failure)
{
    const char *path;
    json_t *content;
    json_object_foreach(files, path, content)
    {
        struct buffer bytes = {0};
        bool valid = base64_append_decoded(&bytes, json_string_value(content), json_string_length(content));
        json_string_setn_nocheck(content, bytes.size > 0 ? bytes.data : "", bytes.size);
        buffer_free(&bytes);
        if (!valid)
            return failure_set(failure, FAILURE_BAD_REQUEST, "`files.%.200s` is not base64.", path);
    }
    return 0;
}

void fusion_run_cells(struct http_request *request)
{
    struct call *call = memory_new(sizeof *call);
    *call = (struct call){.request = request,
                          .caller = *request->caller,
                          .began_ms = uv_now(request->gateway->loop),
                          .unwritten = fusion_files(request),
                          .cells = json_array(),
                          .fetched = json_object()};
    uv_timer_init(request->gateway->loop, &call->retry);
    call->retry.data = call;
    crypto_random_hex(call->session, sizeof call->session);
    /* Reading a file takes `watch`, but these files are results, of a session that is this call's alone. */
    call->caller.scopes |= SCOPE_WATCH;

    struct failure failure;
    if (access_require(request->caller, SCOPE_EXECUTE, NULL, &failure) != 0 ||
        decode_files(call->unwritten, &failure) != 0) {
        fail(call, &failure);
        return;
    }
    http_on_gone(request, on_gone, call);
    create_session(&call->retry);
}
