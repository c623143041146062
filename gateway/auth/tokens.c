/* Making, listing and revoking tokens. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gateway/auth/grant.h"
#include "gateway/auth/internal.h"
#include "kernelgate/clock.h"
#include "kernelgate/journal.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/user_name.h"

const struct field token_fields[] = {
    {"user", FIELD_TEXT,
     "Whose token it is, as a name or an e-mail address; by default the caller's user. Only an admin may "
     "name another."},
    {"scopes", FIELD_LIST, "What it may do.", .required = true, .min = 1, .max = 16,
     .item = ITEM(.type = FIELD_TEXT, .choices = CHOICES("execute", "watch", "answer", "approve", "admin"))},
    {"session", FIELD_ID, "Ties it to one session, as for a share link."},
    {"later_sessions", FIELD_FLAG,
     "Whether it also reaches later sessions of that name; by default, only with `execute`."},
    {"workspace_access", FIELD_FLAG,
     "With `session`: lets it use files and run code there even if that session is on a workspace, all of "
     "which it can then read.",
     .default_json = "false"},
    {"expires_in_s", FIELD_NUMBER, "How long it lasts; by default, until it is revoked.", .min = 0.001,
     .max = 1e10},
    {"approval", FIELD_FLAG, "Makes all that it runs, installs or writes wait for approval.",
     .default_json = "false"},
    {"label", FIELD_TEXT, "A note to know it by in listings.", .max = 256},
    {0},
};

struct token_job {
    struct gateway *gateway;
    struct caller caller;  /* Who asks. */
    struct caller subject; /* The token that is made or revoked. */
    json_t *record;
    char token[TOKEN_SIZE];
    token_callback callback;
    void *arg;
};

static struct token_job *job_new(struct gateway *gateway, const struct caller *caller,
                                 token_callback callback, void *arg)
{
    struct token_job *job = memory_new(sizeof *job);
    *job = (struct token_job){.gateway = gateway, .caller = *caller, .callback = callback, .arg = arg};
    return job;
}

/* Takes `reply`. */
static void job_end(struct token_job *job, json_t *reply, const struct failure *failure)
{
    if (job->callback)
        job->callback(job->arg, reply, failure);
    json_decref(reply);
    json_decref(job->record);
    free(job);
}

/* What may be shown of a token's record. */
static json_t *describe(const json_t *record)
{
    json_t *shown = json_deep_copy(json_object_get(record, "caller"));
    json_object_set(shown, "id", json_object_get(shown, "token_id"));
    json_object_set(shown, "made_by", json_array_get(json_object_get(shown, "lineage"), 1));
    json_object_set(shown, "created_at", json_object_get(record, "created_at"));
    json_object_set(shown, "label", json_object_get(record, "label"));
    json_object_del(shown, "token_id");
    json_object_del(shown, "lineage");
    return shown;
}

static void audit(const struct token_job *job, const char *action)
{
    json_t *entry = caller_by_json(&job->caller);
    json_object_set_new(entry, "action", json_string(action));
    json_object_set_new(entry, "outcome", json_string("ok"));
    json_object_set_new(entry, "subject", describe(job->record));
    journal_audit(job->gateway->bus, entry);
}

static struct record_id index_id(const struct caller *token)
{
    return (struct record_id){TOKEN_INDEX_KIND, token->user, token->token_id};
}

static struct record_write write_of(const struct caller *token)
{
    int64_t left_ms = token->expires_at_ms - clock_unix_ms();
    return (struct record_write){.if_version = RECORD_ABSENT,
                                 .payer = token->user,
                                 .ttl_ms = token->expires_at_ms == 0 ? 0
                                           : left_ms > 0             ? left_ms
                                                                     : 1};
}

static void on_stored(void *context, json_t *result, const struct failure *failure)
{
    struct token_job *job = context;
    if (failure) {
        records_delete(job->gateway->bus, index_id(&job->subject), NULL, NULL);
        job_end(job, NULL, failure);
        return;
    }
    audit(job, "token_create");
    json_t *reply = describe(job->record);
    json_object_set_new(reply, "token", json_string(job->token));
    job_end(job, reply, NULL);
}

static void on_indexed(void *context, json_t *result, const struct failure *failure)
{
    struct token_job *job = context;
    struct record_write write = write_of(&job->subject);
    struct failure full;
    if (failure && failure->code == FAILURE_TOO_LARGE) {
        failure_set(&full, FAILURE_TOO_LARGE,
                    "The user `%s` has all the tokens that auth.max_tokens_per_user allows.",
                    job->subject.user);
        failure_hint(&full, "Revoke some; GET /v1/tokens lists them.");
        failure = &full;
    }
    if (failure)
        job_end(job, NULL, failure);
    else
        records_put(job->gateway->bus, TOKEN_RECORD(job->subject.token_id), job->record, &write, on_stored,
                    job);
}

static json_t *list_dependencies(const struct token_job *job)
{
    return grant_is_dependent(&job->subject, &job->caller)
               ? auth_dependencies(job->gateway->auth, &job->caller)
               : json_array();
}

void token_create(struct gateway *gateway, const struct caller *maker, json_t *options,
                  token_callback callback, void *arg)
{
    struct token_job *job = job_new(gateway, maker, callback, arg);
    struct failure failure;
    char hash[SHA256_HEX_SIZE];
    char id[TOKEN_ID_SIZE];
    crypto_random_hex(job->token, sizeof job->token);
    crypto_sha256_hex(job->token, strlen(job->token), hash);
    snprintf(id, sizeof id, "%.*s", TOKEN_ID_SIZE - 1, hash);
    if (schema_check(token_fields, options, &failure) != 0 ||
        grant_derive(&job->subject, maker, options, id, clock_unix_ms(), &failure) != 0) {
        job_end(job, NULL, &failure);
        return;
    }

    job->record = json_pack("{si so so sI sO*}", "format", TOKEN_FORMAT, "caller",
                            caller_to_json(&job->subject), "depends_on", list_dependencies(job), "created_at",
                            (json_int_t)clock_unix_ms(), "label", json_object_get(options, "label"));
    /* Write the user's index before the token, so that a failure cannot leave a live token unlisted. */
    struct record_write write = write_of(&job->subject);
    write.max_records = settings_integer(gateway->settings, "auth.max_tokens_per_user");
    records_put(gateway->bus, index_id(&job->subject), job->record, &write, on_indexed, job);
    json_object_set_new(job->record, "hash", json_string(hash));
}

/* Tokens that depend on a revoked one are dead already; this only clears their records away. */
static void on_sweep_page(void *context, json_t *page, const struct failure *failure)
{
    struct token_job *job = context;
    struct bus *bus = job->gateway->bus;
    json_t *records = json_object_get(page, "records");
    for (size_t i = 0; i < json_array_size(records); i++) {
        json_t *record = json_array_get(records, i);
        const char *id = json_get_text(record, "key");
        if (!json_array_has_text(json_object_get(json_object_get(record, "value"), "depends_on"),
                                 job->subject.token_id))
            continue;
        records_delete(bus, TOKEN_RECORD(id), NULL, NULL);
        records_delete(bus, (struct record_id){TOKEN_INDEX_KIND, job->subject.user, id}, NULL, NULL);
    }
    if (json_get_text(page, "next"))
        records_list(bus, TOKEN_INDEX_KIND, job->subject.user, json_get_text(page, "next"), RECORDS_MAX_PAGE,
                     on_sweep_page, job);
    else
        job_end(job, json_object(), NULL);
}

static void end_unknown(struct token_job *job)
{
    struct failure failure;
    failure_set(&failure, FAILURE_NOT_FOUND, "There is no token with this id that this token may revoke.");
    failure_hint(&failure, "GET /v1/tokens lists the ids.");
    job_end(job, NULL, &failure);
}

static void on_deleted(void *context, json_t *result, const struct failure *failure)
{
    struct token_job *job = context;
    struct bus *bus = job->gateway->bus;
    if (failure && failure->code == FAILURE_NOT_FOUND) {
        end_unknown(job);
        return;
    }
    if (failure) {
        job_end(job, NULL, failure);
        return;
    }
    auth_announce_end(job->gateway->auth, job->subject.token_id);
    audit(job, "token_revoke");
    records_delete(bus, index_id(&job->subject), NULL, NULL);
    records_list(bus, TOKEN_INDEX_KIND, job->subject.user, NULL, RECORDS_MAX_PAGE, on_sweep_page, job);
}

static void on_found(void *context, json_t *record, const struct failure *failure)
{
    struct token_job *job = context;
    job->record = json_incref(json_object_get(record, "value"));
    if (failure && failure->code != FAILURE_NOT_FOUND)
        job_end(job, NULL, failure);
    else if (!caller_from_json(&job->subject, json_object_get(job->record, "caller")) ||
             !grant_may_manage(&job->caller, &job->subject))
        end_unknown(job);
    else
        records_delete(job->gateway->bus, TOKEN_RECORD(job->subject.token_id), on_deleted, job);
}

void token_revoke(struct gateway *gateway, const struct caller *caller, const char *token_id,
                  token_callback callback, void *arg)
{
    struct token_job *job = job_new(gateway, caller, callback, arg);
    if (schema_is_id(token_id))
        records_get(gateway->bus, TOKEN_RECORD(token_id), on_found, job);
    else
        end_unknown(job);
}

static void on_listed(void *context, json_t *page, const struct failure *failure)
{
    struct token_job *job = context;
    if (failure) {
        job_end(job, NULL, failure);
        return;
    }
    json_t *tokens = json_array();
    json_t *records = json_object_get(page, "records");
    for (size_t i = 0; i < json_array_size(records); i++) {
        json_t *record = json_object_get(json_array_get(records, i), "value");
        struct caller token;
        if (caller_from_json(&token, json_object_get(record, "caller")) &&
            grant_may_manage(&job->caller, &token))
            json_array_append_new(tokens, describe(record));
    }
    job_end(job, json_pack("{so sO*}", "tokens", tokens, "next", json_object_get(page, "next")), NULL);
}

void token_list(struct gateway *gateway, const struct caller *caller, const char *user, const char *after,
                int limit, token_callback callback, void *arg)
{
    struct token_job *job = job_new(gateway, caller, callback, arg);
    struct failure failure;
    char name[ID_SIZE];
    if (user_name_read(user, name, &failure) != 0 ||
        (strcmp(name, caller->user) != 0 && access_require(caller, SCOPE_ADMIN, NULL, &failure) != 0))
        job_end(job, NULL, &failure);
    else
        records_list(gateway->bus, TOKEN_INDEX_KIND, name, after, limit, on_listed, job);
}
