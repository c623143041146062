/*
 * The tokens and sign-ins that this gateway has seen lately. One is read from Redis on first use and kept
 * while it is in use. A revocation reaches every gateway as a signal; since signals can be missed, each token
 * is also read again after a reconnection and every little while. While Redis is away, what was known stands.
 */
#include <assert.h>
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gateway/auth/internal.h"
#include "kernelgate/clock.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/metrics.h"
#include "kernelgate/text.h"

enum {
    RECHECK_MS = 30000
};

#define REVOKED_SIGNAL "token-revoked"

static const char UNKNOWN_TOKEN[] = "The token is unknown, revoked or expired.";

static struct metric rejections = {.name = "kernelgate_tokens_rejected_total",
                                   .help = "Missing, unknown or expired tokens."};

struct waiter {
    STAILQ_ENTRY(waiter) link;
    char hash[SHA256_HEX_SIZE]; /* "" when it asks by id. */
    auth_callback callback;
    void *arg;
};

struct known_token {
    struct auth *auth;
    char id[SIGN_IN_ID_SIZE]; /* A token's or a sign-in's. */
    json_t *record;           /* NULL until it has been read, with all that it depends on. */
    json_t *reading;          /* The record, while what it depends on is being read. */
    size_t dependencies_read;
    struct caller caller;
    int64_t ends_at_ms; /* Unix time, or 0 for never. A sign-in may end before its token. */
    uv_timer_t timer;
    STAILQ_HEAD(, waiter) waiters;
    LIST_HEAD(, auth_watch) watches;
    bool used;    /* Since the timer last fired. */
    bool loading; /* Redis owes us a callback. */
    bool ended;
    bool timer_closed;
};

void auth_reject(struct auth_result *identity, const char *message)
{
    failure_set(&identity->failure, FAILURE_UNAUTHORIZED, "%s", message);
    metric_add(&rejections, NULL, 1);
}

static bool has_expired(const struct known_token *token)
{
    return token->ends_at_ms != 0 && clock_unix_ms() >= token->ends_at_ms;
}

static bool holds_hash(const json_t *record, const char *hash)
{
    const json_t *others = json_object_get(record, "other_hashes");
    bool held = crypto_equal(hash, json_get_text(record, "hash"));
    for (size_t i = 0; i < json_array_size(others) && !held; i++) {
        const char *other = json_string_value(json_array_get(others, i));
        held = other && crypto_equal(hash, other);
    }
    return held;
}

static void answer(const struct known_token *token, const char *hash, struct auth_result *identity)
{
    if (token->ended || has_expired(token) || (hash[0] != '\0' && !holds_hash(token->record, hash)))
        auth_reject(identity, is_sign_in_id(token->id) ? SIGN_IN_ENDED : UNKNOWN_TOKEN);
    else
        *identity = (struct auth_result){.caller = token->caller};
}

static void answer_waiters(struct known_token *token, const struct failure *failure)
{
    while (!STAILQ_EMPTY(&token->waiters)) {
        struct waiter *waiter = STAILQ_FIRST(&token->waiters);
        STAILQ_REMOVE_HEAD(&token->waiters, link);
        struct auth_result identity;
        if (failure)
            identity.failure = *failure;
        else
            answer(token, waiter->hash, &identity);
        waiter->callback(waiter->arg, &identity);
        free(waiter);
    }
}

static void free_if_idle(struct known_token *token)
{
    if (token->loading || !token->timer_closed)
        return;
    assert(STAILQ_EMPTY(&token->waiters) && LIST_EMPTY(&token->watches));
    json_decref(token->record);
    json_decref(token->reading);
    free(token);
}

static void on_timer_closed(uv_handle_t *timer)
{
    struct known_token *token = CONTAINER_OF(timer, struct known_token, timer);
    token->timer_closed = true;
    free_if_idle(token);
}

/* Requests that wait for this token get `failure` or, if that is NULL, hear that it is unknown. */
static void end_token(struct known_token *token, const struct failure *failure)
{
    assert(!token->ended);
    token->ended = true;
    table_remove(&token->auth->known, token->id);
    uv_close((uv_handle_t *)&token->timer, on_timer_closed);
    answer_waiters(token, failure);
    while (!LIST_EMPTY(&token->watches)) {
        struct auth_watch *watch = LIST_FIRST(&token->watches);
        void (*on_end)(struct auth_watch *) = watch->on_end;
        auth_unwatch(watch);
        on_end(watch);
    }
}

static void load(struct known_token *token);

static void start_timer(struct known_token *token);

static void on_timer(uv_timer_t *timer)
{
    struct known_token *token = CONTAINER_OF(timer, struct known_token, timer);
    if (has_expired(token) || (!token->used && LIST_EMPTY(&token->watches))) {
        end_token(token, NULL);
        return;
    }
    token->used = false;
    start_timer(token);
    load(token);
}

static void start_timer(struct known_token *token)
{
    int64_t left_ms = token->ends_at_ms != 0 ? token->ends_at_ms - clock_unix_ms() : RECHECK_MS;
    uv_timer_start(&token->timer, on_timer, left_ms < 1 ? 1 : left_ms > RECHECK_MS ? RECHECK_MS : left_ms, 0);
}

static void accept_record(struct known_token *token)
{
    if (json_get_integer(token->reading, "format", 0) != TOKEN_FORMAT ||
        !json_get_text(token->reading, "hash") ||
        !caller_from_json(&token->caller, json_object_get(token->reading, "caller"))) {
        end_token(token, NULL);
        return;
    }
    caller_set_label(&token->caller, json_get_text(token->reading, "label"));
    if (is_sign_in_id(token->id))
        memcpy(token->caller.sign_in, token->id, sizeof token->id);
    token->ends_at_ms = json_get_integer(token->reading, "ends_at", token->caller.expires_at_ms);
    if (!token->record)
        start_timer(token);
    json_decref(token->record);
    token->record = json_incref(token->reading);
    answer_waiters(token, NULL);
}

static void on_record(void *context, json_t *record, const struct failure *failure)
{
    struct known_token *token = context;
    assert(token->loading);
    token->loading = false;
    if (token->ended) {
        free_if_idle(token);
        return;
    }
    if (failure) {
        if (failure->code == FAILURE_NOT_FOUND || !token->record)
            end_token(token, failure->code == FAILURE_NOT_FOUND ? NULL : failure);
        return;
    }
    if (!token->reading)
        token->reading = json_incref(json_object_get(record, "value"));
    json_t *next = json_array_get(json_object_get(token->reading, "depends_on"), token->dependencies_read++);
    if (json_is_string(next)) {
        token->loading = true;
        records_get(token->auth->gateway->bus, TOKEN_RECORD(json_string_value(next)), on_record, token);
    } else {
        accept_record(token);
    }
}

static void load(struct known_token *token)
{
    if (token->loading)
        return;
    json_decref(token->reading);
    token->reading = NULL;
    token->dependencies_read = 0;
    token->loading = true;
    char owner[SIGN_IN_OWNER_SIZE];
    struct record_id id =
        is_sign_in_id(token->id) ? sign_in_record(token->id, owner) : TOKEN_RECORD(token->id);
    records_get(token->auth->gateway->bus, id, on_record, token);
}

bool auth_look_up(struct auth *auth, const char *id, const char *hash, struct auth_result *now,
                  auth_callback callback, void *arg)
{
    struct known_token *token = table_get(&auth->known, id);
    if (token && token->record) {
        token->used = true;
        answer(token, hash, now);
        return true;
    }
    if (auth->stopped) {
        failure_set(&now->failure, FAILURE_UNAVAILABLE, "This gateway is stopping.");
        return true;
    }
    if (!token) {
        token = memory_new(sizeof *token);
        token->auth = auth;
        token->used = true;
        snprintf(token->id, sizeof token->id, "%s", id);
        STAILQ_INIT(&token->waiters);
        uv_timer_init(auth->gateway->loop, &token->timer);
        table_put(&auth->known, token->id, token);
        load(token);
    }
    struct waiter *waiter = memory_new(sizeof *waiter);
    *waiter = (struct waiter){.callback = callback, .arg = arg};
    snprintf(waiter->hash, sizeof waiter->hash, "%s", hash);
    STAILQ_INSERT_TAIL(&token->waiters, waiter, link);
    return false;
}

static struct auth_result operator_identity(void)
{
    return (struct auth_result){.caller = caller_make(OPERATOR_USER, OPERATOR_TOKEN_ID, SCOPE_ALL)};
}

static bool is_hex(const char *text, size_t length)
{
    return strlen(text) == length && strspn(text, "0123456789abcdef") == length;
}

bool auth_identify(struct gateway *gateway, const char *token, struct auth_result *now,
                   auth_callback callback, void *arg)
{
    struct auth *auth = gateway->auth;
    char hash[SHA256_HEX_SIZE];
    char id[TOKEN_ID_SIZE];
    token = token ? token : "";
    crypto_sha256_hex(token, strlen(token), hash);
    snprintf(id, sizeof id, "%.*s", TOKEN_ID_SIZE - 1, hash);

    /* With auth.disabled, a token of ours still gives no more than it was made for. */
    if (crypto_equal(hash, auth->operator_hash) || (auth->disabled && !is_hex(token, TOKEN_SIZE - 1)))
        *now = operator_identity();
    else if (token[0] == '\0')
        auth_reject(now, "This needs a token, sent as `Authorization: Bearer TOKEN`.");
    else if (!is_hex(token, TOKEN_SIZE - 1))
        auth_reject(now, UNKNOWN_TOKEN);
    else
        return auth_look_up(auth, id, hash, now, callback, arg);
    return true;
}

bool auth_may_be_token(const struct gateway *gateway, const char *text)
{
    char hash[SHA256_HEX_SIZE];
    crypto_sha256_hex(text, strlen(text), hash);
    return crypto_equal(hash, gateway->auth->operator_hash) || is_hex(text, TOKEN_SIZE - 1);
}

bool auth_recall(struct gateway *gateway, const char *token_id, struct auth_result *now,
                 auth_callback callback, void *arg)
{
    if (text_equal(token_id, OPERATOR_TOKEN_ID))
        *now = operator_identity();
    else if (!token_id || !is_hex(token_id, TOKEN_ID_SIZE - 1))
        auth_reject(now, UNKNOWN_TOKEN);
    else
        return auth_look_up(gateway->auth, token_id, "", now, callback, arg);
    return true;
}

static struct known_token *find_known(const struct auth *auth, const struct caller *caller)
{
    return table_get(&auth->known, caller->sign_in[0] != '\0' ? caller->sign_in : caller->token_id);
}

void auth_watch(struct gateway *gateway, struct auth_watch *watch, const struct caller *caller,
                void (*on_end)(struct auth_watch *watch))
{
    assert(!watch->on_end);
    struct known_token *token = find_known(gateway->auth, caller);
    if (!token)
        return;
    watch->on_end = on_end;
    LIST_INSERT_HEAD(&token->watches, watch, link);
}

void auth_unwatch(struct auth_watch *watch)
{
    if (watch->on_end)
        LIST_REMOVE(watch, link);
    watch->on_end = NULL;
}

json_t *auth_dependencies(const struct auth *auth, const struct caller *caller)
{
    json_t *ids = json_array();
    /* The operator's token, a sign-on and the callers that doors make up have no record to depend on. */
    if (caller->lineage_count == 1 || caller_is_signed_on(caller))
        return ids;
    const struct known_token *token = find_known(auth, caller);
    if (token)
        json_array_extend(ids, json_object_get(token->record, "depends_on"));
    if (!json_array_has_text(ids, caller->token_id))
        json_array_insert_new(ids, 0, json_string(caller->token_id));
    return ids;
}

static void end_if_revoked(void *value, void *revoked_id)
{
    struct known_token *token = value;
    json_t *record = token->record ? token->record : token->reading;
    if (strcmp(token->id, revoked_id) == 0 ||
        json_array_has_text(json_object_get(record, "depends_on"), revoked_id))
        end_token(token, NULL);
}

static void forget(struct auth *auth, const char *id)
{
    table_each(&auth->known, end_if_revoked, (void *)id);
}

void auth_announce_end(struct auth *auth, const char *id)
{
    json_t *message = json_pack("{ss}", "id", id);
    signal_send(auth->gateway->bus, REVOKED_SIGNAL, message);
    json_decref(message);
    forget(auth, id);
}

static void read_again(void *token, void *context)
{
    load(token);
}

static void on_revoked(void *context, json_t *message)
{
    struct auth *auth = context;
    if (!message)
        table_each(&auth->known, read_again, NULL);
    else if (json_get_text(message, "id"))
        forget(auth, json_get_text(message, "id"));
}

/* A header cannot hold a line break, and loses the spaces at its ends. */
static bool fits_in_header(const char *token)
{
    size_t length = strlen(token);
    for (size_t i = 0; i < length; i++) {
        if (iscntrl((unsigned char)token[i]) || (token[i] == ' ' && (i == 0 || i == length - 1)))
            return false;
    }
    return true;
}

int auth_check_settings(const struct gateway *gateway, struct failure *failure)
{
    bool disabled = settings_flag(gateway->settings, "auth.disabled");
    if (disabled && !gateway->loopback)
        return failure_set(
            failure, FAILURE_BAD_REQUEST,
            "auth.disabled is allowed only on a loopback address; listen on 127.0.0.1, or use --token.");
    if (!disabled && settings_text(gateway->settings, "auth.token")[0] == '\0')
        return failure_set(failure, FAILURE_BAD_REQUEST,
                           "The gateway needs the operator's token; give --token or set KERNELGATE_TOKEN.");
    if (!fits_in_header(settings_text(gateway->settings, "auth.token")))
        return failure_set(failure, FAILURE_BAD_REQUEST,
                           "The operator's token holds a line break or another control character, or has a "
                           "space at one end, so no client could send it.");
    return 0;
}

struct auth *auth_new(struct gateway *gateway)
{
    struct auth *auth = memory_new(sizeof *auth);
    const char *token = settings_text(gateway->settings, "auth.token");
    auth->gateway = gateway;
    auth->disabled = settings_flag(gateway->settings, "auth.disabled");
    if (token[0] != '\0')
        crypto_sha256_hex(token, strlen(token), auth->operator_hash);
    signal_listen(gateway->bus, REVOKED_SIGNAL, on_revoked, auth);
    return auth;
}

static void end_any(void *token, void *context)
{
    end_token(token, NULL);
}

void auth_stop(struct auth *auth)
{
    auth->stopped = true;
    table_each(&auth->known, end_any, NULL);
}

void auth_free(struct auth *auth)
{
    if (!auth)
        return;
    table_free(&auth->known);
    rate_buckets_free(auth);
    free(auth);
}
