/* What is kept of a session's work: the audit, the user's history, and counts. */
#include "kernelgate/crypto.h"
#include "kernelgate/journal.h"
#include "kernelgate/json.h"
#include "kernelgate/metrics.h"
#include "kernelgate/text.h"
#include "worker/session/session.h"

/* Even if every byte needs a six-byte escape, an entry and its excerpt stay within the journal's limit. */
enum {
    HISTORY_TEXT_BYTES = 5000
};

static struct metric executions = {"kernelgate_executions_total", "Executions that have ended.", "status"};
static struct metric execution_seconds = {"kernelgate_execution_seconds_total", "Time that cells have run."};
static struct metric rollbacks = {"kernelgate_rollbacks_total", "Cells after which the standby took over."};
static struct metric prompts = {"kernelgate_prompts_total", "Prompts that have ended.", "outcome"};

/* The start of a string, or of another value's JSON. NULL for NULL. */
static json_t *shorten(const json_t *value)
{
    if (!value)
        return NULL;
    struct buffer dumped = {0};
    if (!json_is_string(value))
        json_append(&dumped, value);
    const char *text = dumped.data ? dumped.data : json_string_value(value);
    size_t size = dumped.data ? dumped.size : json_string_length(value);
    json_t *start =
        json_from_bytes(text, size > HISTORY_TEXT_BYTES ? utf8_whole_length(text, HISTORY_TEXT_BYTES) : size);
    buffer_free(&dumped);
    return start;
}

/* Marks a record whose output or question could show a secret answer, and so is never sent to a model. */
static json_t *secret_mark(const struct session *session)
{
    return machine_knows_secret(session->machine) ? json_true() : NULL;
}

/* `by` names who acted, or is NULL where nobody did. Takes `fields`. */
static void audit(const struct session *session, const json_t *by, const char *action, json_t *fields)
{
    json_t *entry = json_pack("{ss ss sO* ss ss}", "action", action, "user", session->user, "token_id",
                              json_object_get(by, "token_id"), "session", session->name, "worker",
                              bus_worker_name(session->worker->bus));
    json_object_update(entry, fields);
    json_decref(fields);
    journal_audit(bus_worker_bus(session->worker->bus), entry);
}

void call_audit(const struct call *call, const char *action, json_t *fields)
{
    audit(call->session, json_object_get(call->request, "by"), action, fields);
}

void record_execution(struct session *session, const json_t *request, json_t *done, const char *digest)
{
    const char *id = json_get_text(done, "execution"), *status = json_get_text(done, "status");
    json_t *usage = json_object_get(done, "usage");
    metric_add(&executions, status, 1);
    metric_add(&execution_seconds, NULL, json_get_number(usage, "wall_ms", 0) / 1000);
    metric_add(&rollbacks, NULL, text_equal(json_get_text(done, "variables"), "rolled_back"));

    json_t *fields = json_pack("{ss ss ss}", "execution", id, "code_sha256", digest, "outcome", status);
    json_object_update(fields, usage);
    audit(session, json_object_get(request, "by"), "execute", fields);

    if (json_get_flag(request, "silent", false) || json_object_get(request, "comm"))
        return;
    json_t *output =
        text_equal(id, session->cell.id) ? excerpt_to_json(&session->cell.excerpt) : json_string("");
    journal_history(bus_worker_bus(session->worker->bus), session->user,
                    json_pack("{ss ss ss so so ss so*}", "kind", "execution", "session", session->name,
                              "execution", id, "code", shorten(json_object_get(request, "code")), "output",
                              output, "status", status, "after_secret", secret_mark(session)));
}

void record_refusal(struct session *session, const json_t *request, const struct failure *failure)
{
    const json_t *code = json_object_get(request, "code");
    char digest[SHA256_HEX_SIZE];
    crypto_sha256_hex(json_string_value(code), json_string_length(code), digest);
    audit(session, json_object_get(request, "by"), "execute",
          json_pack("{ss ss ss ss}", "execution", json_get_text(request, "id"), "code_sha256", digest,
                    "outcome", "refused", "refusal", failure_code_name(failure->code)));
}

void record_job(struct session *session, const json_t *request, const char *outcome)
{
    const json_t *command = json_object_get(request, "command");
    char digest[SHA256_HEX_SIZE];
    crypto_sha256_hex(json_string_value(command), json_string_length(command), digest);
    audit(session, json_object_get(request, "by"), json_get_text(request, "type"),
          json_pack("{ss ss ss}", "job", json_get_text(request, "id"), "code_sha256", digest, "outcome",
                    outcome));
}

void record_answer(struct session *session, const json_t *asked, const json_t *answered)
{
    const char *id = json_get_text(asked, "prompt"), *kind = json_get_text(asked, "kind");
    const char *outcome = json_get_text(answered, "outcome");
    const json_t *value = json_object_get(answered, "value"),
                 *exact = json_object_get(answered, "value_json");
    bool is_approval = text_equal(kind, "approval");
    metric_add(&prompts, outcome, 1);
    if (is_approval && json_object_get(answered, "by"))
        outcome = json_is_true(value) ? "approved" : "denied";
    audit(session, json_object_get(answered, "by"), is_approval ? "approval" : "answer",
          json_pack("{ss sO* ss ss}", "prompt", id, "execution", json_object_get(asked, "execution"), "kind",
                    kind, "outcome", outcome));
    if (is_approval || text_equal(kind, "tool"))
        return;
    journal_history(bus_worker_bus(session->worker->bus), session->user,
                    json_pack("{ss ss ss sO* so* so* ss so*}", "kind", "prompt", "session", session->name,
                              "prompt", id, "execution", json_object_get(asked, "execution"), "question",
                              shorten(json_object_get(asked, "question")), "answer",
                              shorten(exact ? exact : value), "outcome", outcome, "after_secret",
                              secret_mark(session)));
}

void record_install(struct session *session, const json_t *request, json_t *requirements,
                    const struct failure *failure)
{
    audit(session, json_object_get(request, "by"), "install",
          json_pack("{ss* sO ss}", "execution", session->cell.id[0] ? session->cell.id : NULL, "requirements",
                    requirements, "outcome", failure ? "failed" : "ok"));
}
