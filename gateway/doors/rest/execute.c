/* Executions and jobs over REST, collected or streamed. A client that leaves stops only a throw-away session.
 */
#include <stdio.h>
#include <string.h>

#include "gateway/doors/replies.h"
#include "gateway/doors/rest/rest.h"
#include "gateway/run/ceiling.h"
#include "gateway/run/run.h"
#include "kernelgate/crypto.h"
#include "kernelgate/json.h"

/* Clears away a throw-away session whose gateway died, or whose caller never came back after a prompt. */
enum {
    THROW_AWAY_IDLE_S = 300
};

/* clang-format off */
const struct field rest_result_fields[] = {
    SESSION_FIELD,
    {"execution", FIELD_ID, "The execution's id.", .required = true},
    {"status", FIELD_TEXT, "How it ended; or queued, running or waiting if it has not.", .required = true,
     .choices = CHOICES("ok", "error", "interrupted", "timeout", "crashed", "lost", "cancelled", "denied",
                        "queued", "running", "waiting")},
    {"stdout", FIELD_CONTENT, "All of its standard output so far.", .required = true},
    {"stderr", FIELD_CONTENT, "All of its standard error so far.", .required = true},
    {"result", FIELD_OBJECT, "The last expression, as a MIME bundle.", .required = true, .nullable = true},
    {"displays", FIELD_LIST, "MIME bundles, with updates applied.", .required = true,
     .item = ITEM(.type = FIELD_OBJECT)},
    {"exception", FIELD_OBJECT, "What it raised.", .required = true, .nullable = true, .fields = FIELDS(
        {"ename", FIELD_TEXT, "The exception's class."},
        {"evalue", FIELD_CONTENT, "Its message."},
        {"traceback", FIELD_LIST, "With terminal colours.", .item = ITEM(.type = FIELD_CONTENT)})},
    {"prompt", FIELD_OBJECT, "While it is waiting: the open ask_user event."},
    {"variables", FIELD_TEXT, "What became of the variables.", .choices = CHOICES("kept", "rolled_back", "lost")},
    {"undone", FIELD_LIST, "Earlier executions that a rollback undid.", .item = ITEM(.type = FIELD_ID)},
    {"undoable", FIELD_LIST, "With a history or marks: the executions that `rewind` can go back before.", .item = ITEM(.type = FIELD_ID)},
    {"usage", FIELD_OBJECT, "wall_ms, cpu_ms and memory_mb."},
    {"files", FIELD_LIST, "The paths that it made or changed.", .item = ITEM(.type = FIELD_TEXT)},
    {"files_truncated", FIELD_FLAG, "The workspace is too large to search whole, so others may have changed too."},
    {"error", FIELD_OBJECT, "Why it was stopped or never ran, as in any error."},
    {"truncated_bytes", FIELD_INTEGER, "Output dropped past the output limit."},
    {"incomplete", FIELD_FLAG, "Some of its events were no longer kept."},
    {"dry_run", FIELD_FLAG, "Nothing was run."},
    {"problems", FIELD_LIST, "What a dry run found: line and message.", .item = ITEM(.type = FIELD_OBJECT)},
    {0},
};

const struct field rest_job_fields[] = {
    SESSION_FIELD,
    {"job", FIELD_ID, "The job's id.", .required = true},
    {"status", FIELD_TEXT, "How it ended, or that it has not.", .required = true,
     .choices = CHOICES("ok", "error", "timeout", "killed", "lost", "running")},
    {"exit_code", FIELD_INTEGER, "As a shell gives it: 128 plus the number of a signal.", .required = true, .nullable = true},
    {"stdout", FIELD_CONTENT, "Its standard output so far.", .required = true},
    {"stderr", FIELD_CONTENT, "Its standard error so far.", .required = true},
    {"seq", FIELD_INTEGER, "Pass it as `after` to read only what follows.", .required = true},
    {"signal", FIELD_INTEGER, "The signal that ended it."},
    {"reason", FIELD_TEXT, "Why it was killed or lost."},
    {"notice", FIELD_TEXT, "What the session had lost before it started, as in a pause."},
    {"wall_ms", FIELD_INTEGER, "How long it ran."},
    {"truncated_bytes", FIELD_INTEGER, "Output dropped past the output limit."},
    {"incomplete", FIELD_FLAG, "Some of its events may no longer be kept."},
    {0},
};
/* clang-format on */

static bool wants_sse(const struct http_request *request)
{
    return http_header_lists(request, "accept", SSE_MEDIA);
}

static void on_gone(void *arg)
{
    struct http_request *request = arg;
    run_cancel(request->data, false);
    http_abort(request);
}

static void on_drain(void *arg)
{
    struct http_request *request = arg;
    run_resume(request->data);
}

static void on_accepted(void *arg, json_t *ok)
{
    struct http_request *request = arg;
    http_begin(request, 200, wants_sse(request) ? SSE_MEDIA : JSON_LINES, -1);
    http_keep_alive(request, STREAM_KEEP_ALIVE_MS,
                    wants_sse(request) ? SSE_FILLER : "{\"type\":\"keepalive\"}\n");
    http_on_drain(request, on_drain, request);
}

static bool write_event(struct http_request *request, int64_t seq, const char *json, size_t size)
{
    if (wants_sse(request))
        return rest_write_sse(request, seq, json, size);
    http_write(request, json, size);
    return http_write(request, "\n", 1);
}

static void on_event(void *arg, const struct run_event *event)
{
    struct http_request *request = arg;
    if (!write_event(request, event->seq, event->data, event->size))
        run_pause(request->data);
}

static void on_stream_end(void *arg, json_t *result, const struct failure *failure)
{
    struct http_request *request = arg;
    if (!http_has_begun(request)) {
        door_reply(request, result, failure);
        return;
    }
    if (failure) {
        struct buffer text = {0};
        json_t *refusal = json_pack("{ss ss so}", "type", "refused", "id", run_execution(request->data),
                                    "error", failure_to_json(failure));
        json_append(&text, refusal);
        write_event(request, 0, text.data, text.size);
        json_decref(refusal);
        buffer_free(&text);
    }
    http_end(request);
}

static const struct run_handlers collected = {.on_end = door_reply};
static const struct run_handlers streamed = {on_accepted, on_event, on_stream_end};

static bool wants_events(const struct http_request *request)
{
    return wants_sse(request) || http_header_lists(request, "accept", JSON_LINES);
}

static void start(struct http_request *request, json_t *create)
{
    bool streams = wants_events(request) && !json_get_flag(request->json, "dry_run", false);
    struct run_options options = {
        .collect = !streams, .stop_at_prompt = !streams, .create = create, .throw_away = create != NULL};
    run_default_timeout(request->gateway, request->json);
    request->data = run_start(request->gateway, request->caller, request->json, &options,
                              streams ? &streamed : &collected, request);
    http_on_gone(request, on_gone, request);
}

void rest_execute(struct http_request *request)
{
    rest_as_request(request, "execute");
    start(request, NULL);
}

void rest_execute_once(struct http_request *request)
{
    struct failure failure;
    if (access_require(request->caller, SCOPE_EXECUTE, NULL, &failure) != 0) {
        http_fail(request, &failure);
        return;
    }
    /* Named after the id, so that the same request finds it again after a prompt. */
    char id[ID_SIZE], hash[SHA256_HEX_SIZE];
    if (json_get_text(request->json, "id"))
        snprintf(id, sizeof id, "%s", json_get_text(request->json, "id"));
    else
        crypto_random_hex(id, ID_SIZE / 2);
    crypto_sha256_hex(id, strlen(id), hash);
    json_object_set_new(request->json, "id", json_string(id));
    json_object_set_new(request->json, "session", json_sprintf("once-%.24s", hash));

    json_t *create = json_copy(request->json);
    schema_drop_unknown(request_type_find("create")->fields, create);
    /* The execution installs them, and so shows the progress and any failure. */
    json_object_del(create, "dependencies");
    json_object_update_missing_new(
        create, json_pack("{sb ss sf}", "recovery", false, "on_expiry", "close", "idle_timeout_s",
                          ceiling_apply(request->gateway, "limits.max_idle_timeout_s", THROW_AWAY_IDLE_S)));
    start(request, create);
    json_decref(create);
}

void rest_get_execution(struct http_request *request)
{
    struct run_options options = {.collect = true, .stop_at_prompt = true};
    request->data = run_peek(request->gateway, request->caller, http_param(request, "session"),
                             http_param(request, "execution"), &options, &collected, request);
    http_on_gone(request, on_gone, request);
}

void rest_exec(struct http_request *request)
{
    bool streams = wants_events(request);
    struct run_options options = {.job = true,
                                  .collect = !streams,
                                  .at_once = !streams && json_get_flag(request->json, "background", false)};
    run_default_timeout(request->gateway, rest_as_request(request, "exec"));
    request->data = run_start(request->gateway, request->caller, request->json, &options,
                              streams ? &streamed : &collected, request);
    http_on_gone(request, on_gone, request);
}

void rest_get_job(struct http_request *request)
{
    struct run_options options = {.job = true, .collect = true};
    int64_t wait_s = 0;
    struct failure failure;
    if (http_query_integer(request, "after", 0, INT64_C(1) << 53, &options.after, &failure) != 0 ||
        http_query_integer(request, "wait_s", 0, MAX_JOB_WAIT_S, &wait_s, &failure) != 0) {
        http_fail(request, &failure);
        return;
    }
    options.wait_ms = (uint64_t)wait_s * 1000;
    options.at_once = wait_s == 0;
    request->data = run_join(request->gateway, request->caller, http_param(request, "session"),
                             http_param(request, "job"), &options, &collected, request);
    http_on_gone(request, on_gone, request);
}

void rest_list_jobs(struct http_request *request)
{
    json_t *list = json_pack("{ss ss}", "type", "jobs", "session", http_param(request, "session"));
    hub_request(request->gateway->hub, request->caller, list, door_reply, request);
    json_decref(list);
}
