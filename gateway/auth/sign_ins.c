/*
 * A cookie is a sign-in's id and then 64 random hex digits. The id is its owner, the time when it began and a
 * few random digits, so a listing gives an owner's oldest first. The record is like a token's, but holds a
 * hash of the cookie with each kind of proof.
 */
#include "gateway/auth/sign_ins.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gateway/auth/internal.h"
#include "kernelgate/clock.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

enum {
    TIME_DIGITS = 12,
    COOKIE_SIZE = SIGN_IN_ID_SIZE - 1 + TOKEN_SIZE,
    MAX_EVICTIONS = 3,
    MS_PER_DAY = 86400000
};

/*
 * The first letter of the owner that a sign-in's record is counted against. Guests count apart, or visitors
 * to a share link could use up the user's sign-ins and so sign the user out.
 */
enum {
    OWNER_OPERATOR = 'o',
    OWNER_USER = 'u',
    OWNER_GUEST = 'g'
};

struct sign_in_job {
    struct gateway *gateway;
    char *token;
    char *old_cookie; /* NULL if the browser has none. */
    char cookie[COOKIE_SIZE];
    char proof[SHA256_HEX_SIZE];
    char id[SIGN_IN_ID_SIZE];
    struct caller caller;
    json_t *depends_on;
    int evictions;
    token_callback callback;
    void *arg;
};

bool is_sign_in_id(const char *id)
{
    return strlen(id) == SIGN_IN_ID_SIZE - 1;
}

struct record_id sign_in_record(const char *id, char owner[SIGN_IN_OWNER_SIZE])
{
    snprintf(owner, SIGN_IN_OWNER_SIZE, "%.*s", SIGN_IN_OWNER_SIZE - 1, id);
    return (struct record_id){SIGN_IN_RECORD_KIND, owner, id};
}

/* The operator's token has no record to depend on. It is in the hash, so another token gives another hash. */
static void hash_secrets(const struct auth *auth, const char *cookie, enum proof_kind kind, const char *proof,
                         char hash[SHA256_HEX_SIZE])
{
    const char *operator_hash = cookie[0] == OWNER_OPERATOR && !auth->disabled ? auth->operator_hash : "";
    char *text = text_format("%s %d %s", operator_hash, kind, proof);
    crypto_hmac_hex(cookie, text, strlen(text), hash);
    free(text);
}

void sign_in_file_proof(const char *proof, char file_proof[SHA256_HEX_SIZE])
{
    crypto_sha256_hex(proof, strlen(proof), file_proof);
}

bool sign_in_identify(struct gateway *gateway, const char *cookie, enum proof_kind kind, const char *proof,
                      struct auth_result *now, auth_callback callback, void *arg)
{
    if (!cookie || strlen(cookie) != COOKIE_SIZE - 1 ||
        strspn(cookie + 1, "0123456789abcdef") != COOKIE_SIZE - 2) {
        auth_reject(now, SIGN_IN_ENDED);
        return true;
    }
    char id[SIGN_IN_ID_SIZE];
    char hash[SHA256_HEX_SIZE];
    snprintf(id, sizeof id, "%.*s", SIGN_IN_ID_SIZE - 1, cookie);
    hash_secrets(gateway->auth, cookie, kind, proof, hash);
    return auth_look_up(gateway->auth, id, hash, now, callback, arg);
}

static struct sign_in_job *job_new(struct gateway *gateway, token_callback callback, void *arg)
{
    struct sign_in_job *job = memory_new(sizeof *job);
    *job = (struct sign_in_job){.gateway = gateway, .callback = callback, .arg = arg};
    return job;
}

/* Takes `reply`. */
static void job_end(struct sign_in_job *job, json_t *reply, const struct failure *failure)
{
    if (job->callback)
        job->callback(job->arg, reply, failure);
    json_decref(reply);
    json_decref(job->depends_on);
    free(job->token);
    free(job->old_cookie);
    free(job);
}

static void on_deleted(void *context, json_t *record, const struct failure *failure)
{
    struct sign_in_job *job = context;
    if (failure && failure->code != FAILURE_NOT_FOUND) {
        job_end(job, NULL, failure);
        return;
    }
    auth_announce_end(job->gateway->auth, job->id);
    job_end(job, json_object(), NULL);
}

static void delete_sign_in(struct sign_in_job *job, const char *id)
{
    char owner[SIGN_IN_OWNER_SIZE];
    snprintf(job->id, sizeof job->id, "%s", id);
    records_delete(job->gateway->bus, sign_in_record(job->id, owner), on_deleted, job);
}

static void on_ending_identified(void *context, const struct auth_result *identity)
{
    const struct failure *failure = &identity->failure;
    if (failure->code == FAILURE_NONE)
        delete_sign_in(context, identity->caller.sign_in);
    else if (failure->code == FAILURE_UNAUTHORIZED)
        job_end(context, json_object(), NULL);
    else
        job_end(context, NULL, failure);
}

void sign_in_end(struct gateway *gateway, const char *cookie, token_callback callback, void *arg)
{
    struct sign_in_job *job = job_new(gateway, callback, arg);
    struct auth_result identity;
    if (!cookie)
        job_end(job, json_object(), NULL);
    else if (sign_in_identify(gateway, cookie, PROOF_NONE, "", &identity, on_ending_identified, job))
        on_ending_identified(job, &identity);
}

static void store(struct sign_in_job *job);

static void on_oldest_listed(void *context, json_t *page, const struct failure *failure)
{
    struct sign_in_job *job = context;
    if (failure) {
        job_end(job, NULL, failure);
        return;
    }
    const char *oldest = json_get_text(json_array_get(json_object_get(page, "records"), 0), "key");
    if (oldest)
        delete_sign_in(job_new(job->gateway, NULL, NULL), oldest);
    store(job);
}

static void on_stored(void *context, json_t *result, const struct failure *failure)
{
    struct sign_in_job *job = context;
    char owner[SIGN_IN_OWNER_SIZE];
    if (!failure)
        job_end(job, json_pack("{ss ss}", "cookie", job->cookie, "proof", job->proof), NULL);
    else if (failure->code == FAILURE_TOO_LARGE && job->evictions++ < MAX_EVICTIONS)
        records_list(job->gateway->bus, SIGN_IN_RECORD_KIND, sign_in_record(job->id, owner).owner, NULL, 1,
                     on_oldest_listed, job);
    else
        job_end(job, NULL, failure);
}

static void store(struct sign_in_job *job)
{
    const struct settings *settings = job->gateway->settings;
    char hash[SHA256_HEX_SIZE];
    char file_proof[SHA256_HEX_SIZE];
    char file_hash[SHA256_HEX_SIZE];
    char cookie_hash[SHA256_HEX_SIZE];
    char owner[SIGN_IN_OWNER_SIZE];
    sign_in_file_proof(job->proof, file_proof);
    hash_secrets(job->gateway->auth, job->cookie, PROOF_FULL, job->proof, hash);
    hash_secrets(job->gateway->auth, job->cookie, PROOF_FILES, file_proof, file_hash);
    hash_secrets(job->gateway->auth, job->cookie, PROOF_NONE, "", cookie_hash);

    int64_t now_ms = clock_unix_ms();
    int64_t ends_at_ms = now_ms + (int64_t)(settings_number(settings, "notebook.sign_in_days") * MS_PER_DAY);
    if (job->caller.expires_at_ms != 0 && job->caller.expires_at_ms < ends_at_ms)
        ends_at_ms = job->caller.expires_at_ms;
    struct record_write write = {.if_version = RECORD_ANY_VERSION,
                                 .ttl_ms = ends_at_ms > now_ms ? ends_at_ms - now_ms : 1,
                                 .payer = job->caller.user,
                                 .urgent =
                                     true, /* Even when Redis is full: a person must sign in to free room. */
                                 .max_records = settings_integer(settings, "auth.max_tokens_per_user")};
    json_t *record = json_pack("{si so sO ss s[s s] sI}", "format", TOKEN_FORMAT, "caller",
                               caller_to_json(&job->caller), "depends_on", job->depends_on, "hash", hash,
                               "other_hashes", file_hash, cookie_hash, "ends_at", (json_int_t)ends_at_ms);
    records_put(job->gateway->bus, sign_in_record(job->id, owner), record, &write, on_stored, job);
    json_decref(record);
}

static void make_cookie(const struct caller *caller, char cookie[COOKIE_SIZE])
{
    char user_hash[SHA256_HEX_SIZE];
    crypto_sha256_hex(caller->user, strlen(caller->user), user_hash);
    int owner = text_equal(caller->token_id, OPERATOR_TOKEN_ID) ? OWNER_OPERATOR
                : caller->session[0] != '\0'                    ? OWNER_GUEST
                                                                : OWNER_USER;
    int length = snprintf(cookie, COOKIE_SIZE, "%c%.*s%0*" PRIx64, owner, SIGN_IN_OWNER_SIZE - 2, user_hash,
                          TIME_DIGITS, (uint64_t)clock_unix_ms());
    crypto_random_hex(cookie + length, (size_t)(COOKIE_SIZE - length));
}

/* `old` is who the browser was signed in as, or NULL. */
static void renew_or_replace(struct sign_in_job *job, const struct caller *old)
{
    bool renews = old && text_equal(old->token_id, job->caller.token_id);
    if (renews)
        snprintf(job->cookie, sizeof job->cookie, "%s", job->old_cookie);
    else
        make_cookie(&job->caller, job->cookie);
    if (old && !renews)
        delete_sign_in(job_new(job->gateway, NULL, NULL), old->sign_in);
    snprintf(job->id, sizeof job->id, "%.*s", SIGN_IN_ID_SIZE - 1, job->cookie);
    /* A renewal gives the same proof, so opening a link again does not sign out the tabs that are open. */
    crypto_hmac_hex(job->token, job->cookie, strlen(job->cookie), job->proof);
    store(job);
}

static void on_old_identified(void *job, const struct auth_result *old)
{
    renew_or_replace(job, old->failure.code == FAILURE_NONE ? &old->caller : NULL);
}

static void on_token_identified(void *context, const struct auth_result *identity)
{
    struct sign_in_job *job = context;
    const struct caller *caller = &identity->caller;
    struct failure failure = identity->failure;
    if (failure.code != FAILURE_NONE || auth_spend(job->gateway, caller, &failure) != 0) {
        job_end(job, NULL, &failure);
        return;
    }
    job->caller = *caller;
    job->depends_on = auth_dependencies(job->gateway->auth, caller);
    struct auth_result old;
    if (!job->old_cookie)
        renew_or_replace(job, NULL);
    else if (sign_in_identify(job->gateway, job->old_cookie, PROOF_NONE, "", &old, on_old_identified, job))
        on_old_identified(job, &old);
}

void sign_in_begin(struct gateway *gateway, const char *token, const char *cookie, token_callback callback,
                   void *arg)
{
    struct sign_in_job *job = job_new(gateway, callback, arg);
    job->token = text_copy(token);
    job->old_cookie = text_copy(cookie);
    struct auth_result identity;
    if (auth_identify(gateway, token, &identity, on_token_identified, job))
        on_token_identified(job, &identity);
}
