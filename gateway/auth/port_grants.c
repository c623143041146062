/*
 * A grant is stored, cached and ended as a sign-in is (sign_ins.c). Its record's owner stands for the
 * session's incarnation, so a listing of that owner gives the session's grants.
 *
 *   label:  `o` if the operator's token made it, else `p` | the session's digest | 32 random digits
 *   id:     `p`                                           | the session's digest | the label's hash, cut
 */
#include "gateway/auth/port_grants.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gateway/auth/internal.h"
#include "kernelgate/clock.h"
#include "kernelgate/journal.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

enum {
    OWNER_LENGTH = SIGN_IN_OWNER_SIZE - 1
};

struct grant_job {
    struct gateway *gateway;
    struct caller holder;
    char id[SIGN_IN_ID_SIZE];
    json_t *reply;
    json_t *records; /* Of a listing: those that have yet to be looked at. */
    token_callback callback;
    void *arg;
};

bool port_label_starts(const char *host)
{
    return host[0] != '\0' && strchr("opOP", host[0]) &&
           strspn(host + 1, "0123456789abcdefABCDEF") == PORT_LABEL_LENGTH - 1 &&
           host[PORT_LABEL_LENGTH] == '.';
}

/* The operator's token has no record to depend on. It is in the hash, so another token gives another hash. */
static void hash_label(const struct auth *auth, const char *label, char id[SIGN_IN_ID_SIZE],
                       char hash[SHA256_HEX_SIZE])
{
    const char *operator_hash = label[0] == 'o' && !auth->disabled ? auth->operator_hash : "";
    crypto_hmac_hex(label, operator_hash, strlen(operator_hash), hash);
    snprintf(id, SIGN_IN_ID_SIZE, "p%.*s%.*s", OWNER_LENGTH - 1, label + 1,
             SIGN_IN_ID_SIZE - 1 - OWNER_LENGTH, hash);
}

bool port_grant_identify(struct gateway *gateway, const char *host, struct auth_result *now,
                         auth_callback callback, void *arg)
{
    char label[PORT_LABEL_LENGTH + 1] = "", id[SIGN_IN_ID_SIZE], hash[SHA256_HEX_SIZE];
    for (size_t i = 0; i < PORT_LABEL_LENGTH; i++)
        label[i] = (char)tolower((unsigned char)host[i]);
    hash_label(gateway->auth, label, id, hash);
    return auth_look_up(gateway->auth, id, hash, now, callback, arg);
}

static void name_owner(const struct caller *holder, char owner[SIGN_IN_OWNER_SIZE])
{
    char digest[SHA256_HEX_SIZE];
    char *session = text_format("%s %s %s", holder->user, holder->session, holder->incarnation);
    crypto_sha256_hex(session, strlen(session), digest);
    snprintf(owner, SIGN_IN_OWNER_SIZE, "p%.*s", OWNER_LENGTH - 1, digest);
    free(session);
}

static struct grant_job *job_new(struct gateway *gateway, const struct caller *holder, json_t *reply,
                                 token_callback callback, void *arg)
{
    struct grant_job *job = memory_new(sizeof *job);
    *job = (struct grant_job){gateway, *holder, .reply = reply, .callback = callback, .arg = arg};
    return job;
}

static void job_end(struct grant_job *job, const struct failure *failure)
{
    job->callback(job->arg, failure ? NULL : job->reply, failure);
    json_decref(job->reply);
    json_decref(job->records);
    free(job);
}

static json_t *describe(const char *id, const json_t *record)
{
    const json_t *holder = json_object_get(record, "caller");
    return json_pack("{ss sO sO sO sO}", "id", id, "port", json_object_get(holder, "port"), "made_by",
                     json_object_get(holder, "token_id"), "created_at", json_object_get(record, "created_at"),
                     "expires_at", json_object_get(record, "ends_at"));
}

static void on_stored(void *context, json_t *result, const struct failure *failure)
{
    struct grant_job *job = context;
    if (!failure || failure->code != FAILURE_TOO_LARGE) {
        job_end(job, failure);
        return;
    }
    struct failure full;
    failure_set(&full, FAILURE_RATE_LIMITED, "The session has its limit of %lld URLs for ports.",
                (long long)settings_integer(job->gateway->settings, "ports.max_grants"));
    failure_hint(&full, "Use one of them again, or revoke one. The operator can raise ports.max_grants.");
    job_end(job, &full);
}

void port_grant_create(struct gateway *gateway, const struct caller *maker, const struct caller *holder,
                       int64_t lifetime_ms, token_callback callback, void *arg)
{
    char label[PORT_LABEL_LENGTH + 1], id[SIGN_IN_ID_SIZE], hash[SHA256_HEX_SIZE], owner[SIGN_IN_OWNER_SIZE];
    name_owner(holder, label);
    if (text_equal(maker->token_id, OPERATOR_TOKEN_ID))
        label[0] = 'o';
    crypto_random_hex(label + OWNER_LENGTH, sizeof label - OWNER_LENGTH);
    hash_label(gateway->auth, label, id, hash);

    int64_t now_ms = clock_unix_ms(), ends_at_ms = now_ms + lifetime_ms;
    if (maker->expires_at_ms != 0 && maker->expires_at_ms < ends_at_ms)
        ends_at_ms = maker->expires_at_ms;
    json_t *record =
        json_pack("{si so so ss sI sI}", "format", TOKEN_FORMAT, "caller", caller_to_json(holder),
                  "depends_on", auth_dependencies(gateway->auth, maker), "hash", hash, "created_at",
                  (json_int_t)now_ms, "ends_at", (json_int_t)ends_at_ms);
    struct record_write write = {.if_version = RECORD_ABSENT,
                                 .ttl_ms = ends_at_ms > now_ms ? ends_at_ms - now_ms : 1,
                                 .payer = holder->user,
                                 .max_records = settings_integer(gateway->settings, "ports.max_grants")};
    struct grant_job *job = job_new(gateway, holder, describe(id, record), callback, arg);
    json_object_set_new(job->reply, "label", json_string(label));
    records_put(gateway->bus, sign_in_record(id, owner), record, &write, on_stored, job);
    json_decref(record);
}

static void list_next(struct grant_job *job);

/* A grant's record outlasts the token that it depends on. Delete it, so that it stops counting. */
static bool note_listed(struct grant_job *job, const struct auth_result *identity)
{
    char owner[SIGN_IN_OWNER_SIZE];
    const json_t *record = json_array_get(job->records, 0);
    const char *id = json_get_text(record, "key");
    if (identity->failure.code == FAILURE_NONE) {
        json_array_append_new(json_object_get(job->reply, "ports"),
                              describe(id, json_object_get(record, "value")));
    } else if (identity->failure.code != FAILURE_UNAUTHORIZED) {
        job_end(job, &identity->failure);
        return false;
    } else if (!job->gateway->stopping) {
        records_delete(job->gateway->bus, sign_in_record(id, owner), NULL, NULL);
    }
    json_array_remove(job->records, 0);
    return true;
}

static void on_looked_up(void *job, const struct auth_result *identity)
{
    if (note_listed(job, identity))
        list_next(job);
}

static void list_next(struct grant_job *job)
{
    while (json_array_size(job->records) > 0) {
        struct auth_result identity;
        const char *id = json_get_text(json_array_get(job->records, 0), "key");
        if (!auth_look_up(job->gateway->auth, id, "", &identity, on_looked_up, job) ||
            !note_listed(job, &identity))
            return;
    }
    job_end(job, NULL);
}

static void on_listed(void *context, json_t *page, const struct failure *failure)
{
    struct grant_job *job = context;
    if (failure) {
        job_end(job, failure);
        return;
    }
    job->records = json_copy(json_object_get(page, "records"));
    list_next(job);
}

void port_grant_list(struct gateway *gateway, const struct caller *holder, token_callback callback, void *arg)
{
    char owner[SIGN_IN_OWNER_SIZE];
    name_owner(holder, owner);
    records_list(gateway->bus, SIGN_IN_RECORD_KIND, owner, NULL, RECORDS_MAX_PAGE, on_listed,
                 job_new(gateway, holder, json_pack("{s[]}", "ports"), callback, arg));
}

static void refuse_unknown(struct grant_job *job)
{
    struct failure failure;
    failure_set(&failure, FAILURE_NOT_FOUND, "The session `%s` has no port's URL with that id.",
                job->holder.session);
    failure_hint(&failure, "GET /v1/sessions/%s/ports lists them.", job->holder.session);
    job_end(job, &failure);
}

static void on_deleted(void *context, json_t *record, const struct failure *failure)
{
    struct grant_job *job = context;
    if (failure && failure->code == FAILURE_NOT_FOUND) {
        refuse_unknown(job);
        return;
    }
    if (!failure) {
        json_t *port = json_object_get(json_object_get(json_object_get(record, "value"), "caller"), "port");
        json_t *entry = caller_by_json(&job->holder);
        json_object_update_new(entry, json_pack("{ss ss sO ss}", "action", "port_revoke", "session",
                                                job->holder.session, "port", port, "outcome", "ok"));
        journal_audit(job->gateway->bus, entry);
        auth_announce_end(job->gateway->auth, job->id);
    }
    job_end(job, failure);
}

void port_grant_revoke(struct gateway *gateway, const struct caller *holder, const char *id,
                       token_callback callback, void *arg)
{
    char owner[SIGN_IN_OWNER_SIZE];
    struct grant_job *job = job_new(gateway, holder, json_object(), callback, arg);
    name_owner(holder, owner);
    if (!is_sign_in_id(id) || !text_starts_with(id, owner)) {
        refuse_unknown(job);
        return;
    }
    snprintf(job->id, sizeof job->id, "%s", id);
    records_delete(gateway->bus, sign_in_record(job->id, owner), on_deleted, job);
}
