/*
 * Executions, which CodeBox's clients submit and then poll. Each has a record {format, session, created_at,
 * result?}. The gateway that took it follows it and stores the result, which so outlives the session. Until
 * then, or if that gateway has died, a poll reads the session's log.
 */
#include <stdio.h>
#include <stdlib.h>

#include "gateway/doors/codebox/codebox.h"
#include "gateway/run/run.h"
#include "kernelgate/clock.h"
#include "kernelgate/crypto.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/records.h"
#include "kernelgate/text.h"

enum {
    RECORD_FORMAT = 1,
    MAX_CODE_CHARACTERS = 100000,
    MAX_RECORDS = 100000,
    OPEN_RECORD_MS = 24 * 3600 * 1000
};

static const char *const RULES[] = {"jupyter_commands", "dangerous_builtins", "dangerous_imports",
                                    "dangerous_patterns", "package_installation"};

const struct field codebox_execute_fields[] = {
    {"code", FIELD_CONTENT, .required = true},
    {"session_id", FIELD_TEXT, .required = true},
    {"language", FIELD_TEXT, .choices = CHOICES("python")},
    {"disable_validation", FIELD_LIST, .max = 64, .item = ITEM(.type = FIELD_TEXT)},
    {0},
};

struct job {
    struct gateway *gateway;
    struct http_request *request; /* NULL once it has been answered. */
    char user[ID_SIZE], id[ID_SIZE];
    json_t *record;
    bool wants_results; /* Of a poll. */
};

static struct job *job_new(struct http_request *request, const char *id)
{
    struct job *job = memory_new(sizeof *job);
    *job = (struct job){.gateway = request->gateway, .request = request};
    snprintf(job->user, sizeof job->user, "%s", request->caller->user);
    snprintf(job->id, sizeof job->id, "%s", id);
    return job;
}

static void job_free(struct job *job)
{
    json_decref(job->record);
    free(job);
}

static struct record_id record_of(const struct job *job)
{
    return (struct record_id){"codebox-request", job->user, job->id};
}

/* A result too large for a record is still read from the log, for as long as that lasts. */
static void keep_result(struct job *job, const json_t *result)
{
    int64_t ttl_ms = (int64_t)(settings_number(job->gateway->settings, "codebox.result_life_s") * 1000);
    json_object_set_new(job->record, "result", codebox_result(result));
    records_put(job->gateway->bus, record_of(job), job->record,
                &(struct record_write){RECORD_ANY_VERSION, ttl_ms}, NULL, NULL);
}

static void on_accepted(void *arg, json_t *ok)
{
    struct job *job = arg;
    http_reply_json(job->request, 200,
                    json_pack("{ss ss sO}", "request_id", job->id, "status", "created", "created_at",
                              json_object_get(job->record, "created_at")));
    job->request = NULL;
}

static void on_ran(void *arg, json_t *result, const struct failure *failure)
{
    struct job *job = arg;
    if (job->request && failure->code != FAILURE_UNAVAILABLE)
        records_delete(job->gateway->bus, record_of(job), NULL, NULL);
    if (job->request && failure->code == FAILURE_NOT_FOUND)
        codebox_reply_detail(job->request, 404, "Session not found");
    else if (job->request)
        http_fail(job->request, failure);
    else if (result)
        keep_result(job, result);
    job_free(job);
}

static json_t *rules_in_force(const json_t *disabled)
{
    json_t *rules = json_array();
    for (size_t i = 0; i < COUNT_OF(RULES); i++) {
        if (!json_array_has_text(disabled, RULES[i]) && !json_array_has_text(disabled, "all"))
            json_array_append_new(rules, json_string(RULES[i]));
    }
    return rules;
}

static void on_recorded(void *context, json_t *stored, const struct failure *failure)
{
    static const struct run_handlers handlers = {.on_accepted = on_accepted, .on_end = on_ran};
    struct job *job = context;
    struct http_request *request = job->request;
    if (failure) {
        http_fail(request, failure);
        job_free(job);
        return;
    }
    json_t *execute =
        json_pack("{ss sO sO so sb}", "id", job->id, "session", json_object_get(job->record, "session"),
                  "code", json_object_get(request->json, "code"), "rules",
                  rules_in_force(json_object_get(request->json, "disable_validation")), "interactive", false);
    request->caller->cannot_resume = true;
    run_start(job->gateway, request->caller, execute, &(struct run_options){.collect_outputs = true},
              &handlers, job);
    json_decref(execute);
}

static size_t count_characters(const json_t *text)
{
    size_t count = 0;
    for (size_t i = 0; i < json_string_length(text); i++)
        count += (json_string_value(text)[i] & 0xC0) != 0x80;
    return count;
}

static bool disables_rules(const struct http_request *request)
{
    json_t *rules = rules_in_force(json_object_get(request->json, "disable_validation"));
    bool disables = json_array_size(rules) < COUNT_OF(RULES);
    json_decref(rules);
    return disables;
}

void codebox_execute(struct http_request *request)
{
    const char *session = json_get_text(request->json, "session_id");
    if (session[0] == '\0') {
        codebox_reply_detail(request, 400, "session_id is required");
    } else if (!schema_is_id(session)) {
        codebox_reply_detail(request, 404, "Session not found");
    } else if (count_characters(json_object_get(request->json, "code")) > MAX_CODE_CHARACTERS) {
        http_refuse(request, FAILURE_TOO_LARGE, "`code` may have at most %d characters.",
                    MAX_CODE_CHARACTERS);
    } else if (disables_rules(request) &&
               !settings_flag(request->gateway->settings, "codebox.allow_disable_validation")) {
        http_refuse(request, FAILURE_POLICY,
                    "disable_validation works only if the operator sets codebox.allow_disable_validation.");
    } else {
        char id[UUID_SIZE];
        crypto_random_uuid(id);
        struct job *job = job_new(request, id);
        job->record = json_pack("{si ss so}", "format", RECORD_FORMAT, "session", session, "created_at",
                                codebox_time(clock_unix_ms()));
        records_put(job->gateway->bus, record_of(job), job->record,
                    &(struct record_write){RECORD_ABSENT, OPEN_RECORD_MS, MAX_RECORDS}, on_recorded, job);
    }
}

/* `status` is that of an execution with no result yet, or NULL if there is no such execution. */
static void answer_poll(struct job *job, const char *status)
{
    json_t *result = json_object_get(job->record, "result");
    if (job->wants_results && result)
        http_reply_json(job->request, 200, json_incref(result));
    else if (job->wants_results)
        codebox_reply_detail(job->request, 404, "Results not available");
    else if (!result && !status)
        codebox_reply_detail(job->request, 404, "Request not found");
    else
        http_reply_json(job->request, 200,
                        json_pack("{ss ss sO sO?}", "request_id", job->id, "status",
                                  result ? json_get_text(result, "status") : status, "created_at",
                                  json_object_get(job->record, "created_at"), "completed_at",
                                  json_object_get(result, "completed_at")));
    job_free(job);
}

static void on_peeked(void *arg, json_t *result, const struct failure *failure)
{
    struct job *job = arg;
    const char *status = json_get_text(result, "status");
    if (failure && failure->code != FAILURE_NOT_FOUND) {
        http_fail(job->request, failure);
        job_free(job);
        return;
    }
    if (failure)
        json_object_set_new(job->record, "result",
                            codebox_failed_result("Its session is gone, and its result with it."));
    else if (!text_equal(status, "queued") && !text_equal(status, "running"))
        keep_result(job, result);
    answer_poll(job, text_equal(status, "queued") ? "initializing" : "running");
}

static void on_polled(void *context, json_t *record, const struct failure *failure)
{
    static const struct run_handlers handlers = {.on_end = on_peeked};
    struct job *job = context;
    const struct caller *caller = job->request->caller;
    const char *session = json_get_text(json_object_get(record, "value"), "session");
    if (session && caller_sees_session(caller, session))
        job->record = json_incref(json_object_get(record, "value"));

    if (failure && failure->code != FAILURE_NOT_FOUND) {
        http_fail(job->request, failure);
        job_free(job);
    } else if (!job->record || json_object_get(job->record, "result")) {
        answer_poll(job, NULL);
    } else {
        run_peek(job->gateway, caller, session, job->id, &(struct run_options){.collect_outputs = true},
                 &handlers, job);
    }
}

static void poll_request(struct http_request *request, bool wants_results)
{
    const char *id = http_param(request, "request");
    struct job *job = job_new(request, id);
    job->wants_results = wants_results;
    if (schema_is_id(id))
        records_get(job->gateway->bus, record_of(job), on_polled, job);
    else
        answer_poll(job, NULL);
}

void codebox_get_status(struct http_request *request)
{
    poll_request(request, false);
}

void codebox_get_results(struct http_request *request)
{
    poll_request(request, true);
}
