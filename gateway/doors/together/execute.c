/*
 * One call: find or make the session, write the files, run the code.
 *
 * The SDKs retry and send no idempotency key. So each call's ids are recorded under a hash of its token and
 * body, and a retry goes back to that execution. Newer SDKs number their attempts; from the others, a call
 * counts as a retry only if the client of the last identical one left without its reply.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gateway/doors/together/together.h"
#include "gateway/hub/hub.h"
#include "gateway/run/ceiling.h"
#include "gateway/run/run.h"
#include "gateway/transfer/transfer.h"
#include "kernelgate/clock.h"
#include "kernelgate/crypto.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

enum {
    OPEN_CALL_MS = 3600 * 1000,
    RETRY_WINDOW_MS = 90 * 1000, /* The SDKs' 60 s timeout, and their pause after it. */
    FILLER_MS = 1000,
    MAX_PLACEMENTS = 4,
    RANDOM_SIZE = 25,
};

struct call {
    struct http_request *request;
    char fingerprint[SHA256_HEX_SIZE];
    char session[ID_SIZE], execution[ID_SIZE];
    bool makes_session;
    bool recorded;
    json_t *usage;
    int placements;
    size_t files_written;
};

static struct record_id call_record(const struct call *call)
{
    return (struct record_id){"together-call", call->request->caller->user, call->fingerprint};
}

static struct record_id usage_record(const struct call *call)
{
    return (struct record_id){TOGETHER_USAGE_KIND, call->request->caller->user, call->session};
}

static void record_call(struct call *call, int64_t ttl_ms, bus_callback *callback)
{
    json_t *value = json_pack("{si ss ss sb}", "format", TOGETHER_FORMAT, "session", call->session,
                              "execution", call->execution, "abandoned", http_is_gone(call->request));
    struct record_write write = {.if_version = RECORD_ANY_VERSION, .ttl_ms = ttl_ms};
    records_put(call->request->gateway->bus, call_record(call), value, &write, callback, call);
    json_decref(value);
    call->recorded = true;
}

static void record_usage(struct call *call, bool in_call)
{
    struct gateway *gateway = call->request->gateway;
    struct record_write write = {.if_version = RECORD_ANY_VERSION,
                                 .ttl_ms = together_session_life_ms(gateway) + (in_call ? OPEN_CALL_MS : 0)};
    json_object_update_new(call->usage, json_pack("{sI sb}", "last_execute_at", (json_int_t)clock_unix_ms(),
                                                  "in_call", in_call));
    records_put(gateway->bus, usage_record(call), call->usage, &write, NULL, NULL);
}

/* Once the reply has begun, a failure is reported as output: a broken reply would only be retried. */
static void end_call(struct call *call, const json_t *result, const struct failure *failure)
{
    struct http_request *request = call->request;
    if (call->usage && !request->gateway->stopping)
        record_usage(call, false);
    if (call->recorded && !request->gateway->stopping && !http_is_gone(request))
        record_call(call, RETRY_WINDOW_MS, NULL);

    if (http_has_begun(request)) {
        json_t *body = json_pack("{s{ss ss so} sn}", "data", "session_id", call->session, "status", "success",
                                 "outputs", together_outputs(result, failure), "errors");
        http_end_json(request, body);
    } else {
        http_fail(request, failure);
    }
    json_decref(call->usage);
    free(call);
}

static void on_gone(void *arg)
{
    struct call *call = arg;
    if (call->recorded)
        record_call(call, RETRY_WINDOW_MS, NULL);
}

/* The SDKs' timeouts end with the headers, or with each read, so spaces ahead of the JSON keep them waiting.
 */
static void on_event(void *arg, const struct run_event *event)
{
    struct call *call = arg;
    if (http_has_begun(call->request))
        return;
    http_begin(call->request, 200, "application/json", -1);
    http_keep_alive(call->request, FILLER_MS, " ");
}

static void on_ran(void *call, json_t *result, const struct failure *failure)
{
    end_call(call, result, failure);
}

static void run_code(struct call *call)
{
    static const struct run_handlers handlers = {.on_event = on_event, .on_end = on_ran};
    struct http_request *request = call->request;
    json_t *execute = json_pack("{ss ss sO sb}", "id", call->execution, "session", call->session, "code",
                                json_object_get(request->json, "code"), "interactive", false);
    run_default_timeout(request->gateway, execute);
    run_start(request->gateway, request->caller, execute, &(struct run_options){.collect_outputs = true},
              &handlers, call);
    json_decref(execute);
}

static void write_next_file(void *context, json_t *ok, const struct failure *failure)
{
    struct call *call = context;
    struct http_request *request = call->request;
    const json_t *file = json_array_get(json_object_get(request->json, "files"), call->files_written++);
    const json_t *content = json_object_get(file, "content");
    struct transfer_target target = {request->gateway->hub, request->caller, call->session,
                                     json_get_text(file, "name")};
    if (failure)
        end_call(call, NULL, failure);
    else if (!file)
        run_code(call);
    else
        transfer_write(&target, json_string_value(content), json_string_length(content), write_next_file,
                       call);
}

static void create_session(void *arg);

static void on_created(void *context, json_t *ok, const struct failure *failure)
{
    struct call *call = context;
    bool full = failure && (failure->code == FAILURE_NO_CAPACITY || failure->code == FAILURE_RATE_LIMITED);
    if (full && call->placements < MAX_PLACEMENTS) {
        together_make_room(call->request, true, create_session, call);
        return;
    }
    if (full) {
        records_delete(call->request->gateway->bus, usage_record(call), NULL, NULL);
        json_decref(call->usage);
        call->usage = NULL;
    }
    write_next_file(call, NULL, failure);
}

static void create_session(void *arg)
{
    struct call *call = arg;
    struct http_request *request = call->request;
    /* The session's idle timeout is a little longer than its record's life, so an abandoned one ends. */
    double idle_s =
        ceiling_apply(request->gateway, "limits.max_idle_timeout_s",
                      (double)(together_session_life_ms(request->gateway) + RETRY_WINDOW_MS) / 1000);
    json_t *create = json_pack("{ss ss sf ss s{ss}}", "type", "create", "session", call->session,
                               "idle_timeout_s", idle_s, "on_expiry", "close", "labels", "door", "together");
    call->placements++;
    hub_request(request->gateway->hub, request->caller, create, on_created, call);
    json_decref(create);
}

static void refuse_session(struct call *call)
{
    struct failure failure;
    failure_set(&failure, FAILURE_NOT_FOUND,
                "That session does not exist, has expired, or was closed to make room. Call without "
                "session_id to start a new one.");
    end_call(call, NULL, &failure);
}

static void on_usage(void *context, json_t *record, const struct failure *failure)
{
    struct call *call = context;
    if (failure && failure->code == FAILURE_NOT_FOUND) {
        refuse_session(call);
        return;
    }
    if (!failure) {
        call->usage = json_incref(json_object_get(record, "value"));
        json_object_set_new(call->usage, "execute_count",
                            json_integer(json_get_integer(call->usage, "execute_count", 0) + 1));
        record_usage(call, true);
    }
    write_next_file(call, NULL, failure);
}

static void on_recorded(void *context, json_t *result, const struct failure *failure)
{
    struct call *call = context;
    if (failure) {
        end_call(call, NULL, failure);
    } else if (call->makes_session) {
        /* The record comes first: a session without one is closed as expired. */
        call->usage = json_pack("{si si sI}", "format", TOGETHER_FORMAT, "execute_count", 1, "started_at",
                                (json_int_t)clock_unix_ms());
        record_usage(call, true);
        together_make_room(call->request, false, create_session, call);
    } else {
        records_get(call->request->gateway->bus, usage_record(call), on_usage, call);
    }
}

static void on_rejoined(void *arg, json_t *result, const struct failure *failure)
{
    struct call *call = arg;
    /* The first attempt has not submitted its code. Submit it with the same ids, so it runs only once.
     */
    if (failure && failure->code == FAILURE_NOT_FOUND && !http_has_begun(call->request))
        record_call(call, OPEN_CALL_MS, on_recorded);
    else
        end_call(call, result, failure);
}

static void on_earlier_call(void *context, json_t *record, const struct failure *failure)
{
    static const struct run_handlers handlers = {.on_event = on_event, .on_end = on_rejoined};
    struct call *call = context;
    struct http_request *request = call->request;
    const json_t *earlier = json_object_get(record, "value");
    bool numbered = http_header(request, "x-stainless-retry-count") != NULL;
    if (failure && failure->code != FAILURE_NOT_FOUND) {
        end_call(call, NULL, failure);
    } else if (earlier && (numbered || json_get_flag(earlier, "abandoned", false))) {
        snprintf(call->session, sizeof call->session, "%s", json_get_text(earlier, "session"));
        snprintf(call->execution, sizeof call->execution, "%s", json_get_text(earlier, "execution"));
        record_call(call, OPEN_CALL_MS, NULL);
        run_join(request->gateway, request->caller, call->session, call->execution,
                 &(struct run_options){.collect_outputs = true}, &handlers, call);
    } else {
        record_call(call, OPEN_CALL_MS, on_recorded);
    }
}

static bool leaves_folder(const char *name)
{
    char *wrapped = text_format("/%s/", name);
    bool leaves = name[0] == '/' || strstr(wrapped, "/../");
    free(wrapped);
    return leaves;
}

/* Leaves each file's bytes in its `content`. */
static int decode_files(json_t *files, struct failure *failure)
{
    for (size_t i = 0; i < json_array_size(files); i++) {
        json_t *file = json_array_get(files, i);
        json_t *content = json_object_get(file, "content");
        if (leaves_folder(json_get_text(file, "name")))
            return failure_set(failure, FAILURE_BAD_REQUEST,
                               "`files[%zu].name` must stay within the working folder.", i);
        if (!text_equal(json_get_text(file, "encoding"), "base64"))
            continue;
        struct buffer bytes = {0};
        bool valid = base64_append_decoded(&bytes, json_string_value(content), json_string_length(content));
        json_string_setn_nocheck(content, bytes.size > 0 ? bytes.data : "", bytes.size);
        buffer_free(&bytes);
        if (!valid)
            return failure_set(failure, FAILURE_BAD_REQUEST, "`files[%zu].content` is not base64.", i);
    }
    return 0;
}

void together_execute(struct http_request *request)
{
    const char *session = json_get_text(request->json, "session_id");
    struct call *call = memory_new(sizeof *call);
    *call = (struct call){.request = request, .makes_session = !session || session[0] == '\0'};
    request->caller->cannot_resume = true;
    struct failure failure;
    if (!call->makes_session && !schema_is_id(session)) {
        refuse_session(call);
        return;
    }
    if (decode_files(json_object_get(request->json, "files"), &failure) != 0 ||
        access_require(request->caller, SCOPE_EXECUTE, call->makes_session ? NULL : session, &failure) != 0) {
        end_call(call, NULL, &failure);
        return;
    }
    crypto_hmac_hex(request->caller->token_id, request->body.data, request->body.size, call->fingerprint);
    crypto_random_hex(call->execution, RANDOM_SIZE);
    snprintf(call->session, sizeof call->session, "%s",
             call->makes_session ? TOGETHER_SESSION_PREFIX : session);
    if (call->makes_session)
        crypto_random_hex(call->session + strlen(call->session), RANDOM_SIZE);

    http_on_gone(request, on_gone, call);
    if (text_equal(http_header(request, "x-stainless-retry-count"), "0"))
        record_call(call, OPEN_CALL_MS, on_recorded);
    else
        records_get(request->gateway->bus, call_record(call), on_earlier_call, call);
}
