/*
 * The SDKs send the API key only to the lifecycle routes, and to the others an access token that those gave
 * out. Ours is an HMAC of the sandbox's id under the key. So it is the same at each connect, and only its
 * hash is kept, in a record that names the key's id: it opens one sandbox, with that key's rights, for as
 * long as the key lasts. While the sandbox may run, signatures.c keeps a sealed copy too.
 */
#include "gateway/doors/e2b/e2b.h"

#include <sys/param.h>

#include "gateway/auth/auth.h"
#include "kernelgate/clock.h"
#include "kernelgate/memory.h"
#include "kernelgate/records.h"

#define RECORD_KIND "e2b_access"
#define KEY_PREFIX "e2b_"
#define SIGNER_SLACK_MS (24LL * 3600 * 1000) /* Another key may give the sandbox more time. */

struct grant {
    json_t *description;
    bus_callback *done;
    void *context;
};

static const char *api_key(const struct http_request *request)
{
    const char *key = http_header(request, "x-api-key");
    return text_starts_with(key, KEY_PREFIX) ? key + strlen(KEY_PREFIX) : key;
}

static const char *access_token(const struct http_request *request)
{
    const char *token = http_header(request, "x-access-token");
    return token ? token : http_header(request, "e2b-traffic-access-token");
}

void e2b_guard_key(struct http_request *request)
{
    const char *sandbox = http_param(request, "sandbox");
    if (sandbox && (!schema_is_id(sandbox) || text_starts_with(sandbox, SNAPSHOT_PREFIX)))
        http_refuse(request, FAILURE_NOT_FOUND, "There is no sandbox %s.", sandbox);
    else
        guard_token(request, api_key(request));
}

bool e2b_names_sandbox(const struct http_request *request)
{
    return http_header(request, "e2b-sandbox-id") != NULL;
}

const char *e2b_sandbox_id(const struct http_request *request)
{
    const char *sandbox = http_param(request, "sandbox");
    return sandbox ? sandbox : http_header(request, "e2b-sandbox-id");
}

static void make_token(const struct http_request *request, const char *sandbox, char token[SHA256_HEX_SIZE])
{
    const char *key = api_key(request);
    crypto_hmac_hex(key ? key : "", sandbox, strlen(sandbox), token);
}

static struct record_id record_of(const char *sandbox, const char *token, char key[SHA256_HEX_SIZE])
{
    crypto_hmac_hex(token, sandbox, strlen(sandbox), key);
    return (struct record_id){RECORD_KIND, "", key};
}

static void on_granted(void *context, json_t *result, const struct failure *failure)
{
    struct grant *grant = context;
    grant->done(grant->context, failure ? NULL : grant->description, failure);
    json_decref(grant->description);
    free(grant);
}

void e2b_allow_signing(struct http_request *request, const char *sandbox, const json_t *session)
{
    char token[SHA256_HEX_SIZE], key[SHA256_HEX_SIZE];
    make_token(request, sandbox, token);
    int64_t asked_ms = (int64_t)(json_get_number(request->json, "timeout", 0) * 1000),
            left_ms = json_get_integer(session, "expires_at", 0) - clock_unix_ms();
    e2b_signer_keep(request, sandbox, record_of(sandbox, token, key).key, token,
                    e2b_wakes_on_use(session) ? GRANT_LIFE_MS : MAX(asked_ms, left_ms) + SIGNER_SLACK_MS);
}

void e2b_grant(struct http_request *request, const char *sandbox, json_t *session, bus_callback *done,
               void *context)
{
    char token[SHA256_HEX_SIZE], key[SHA256_HEX_SIZE];
    make_token(request, sandbox, token);
    struct grant *grant = memory_new(sizeof *grant);
    *grant = (struct grant){e2b_describe(sandbox, session), done, context};
    json_object_set_new(grant->description, "envdAccessToken", json_string(token));
    json_object_set_new(grant->description, "trafficAccessToken", json_string(token));
    json_object_set_new(grant->description, "domain", e2b_domain(request));

    e2b_allow_signing(request, sandbox, session);
    json_t *value = json_pack("{ss}", "token_id", request->caller->token_id);
    struct record_write write = {
        .if_version = RECORD_ANY_VERSION, .ttl_ms = GRANT_LIFE_MS, .payer = request->caller->user};
    records_put(request->gateway->bus, record_of(sandbox, token, key), value, &write, on_granted, grant);
    json_decref(value);
}

void e2b_withdraw(struct http_request *request, const char *sandbox)
{
    char token[SHA256_HEX_SIZE], key[SHA256_HEX_SIZE];
    make_token(request, sandbox, token);
    records_delete(request->gateway->bus, record_of(sandbox, token, key), NULL, NULL);
    e2b_signer_drop(request, key);
}

static void on_session(void *context, json_t *session, const struct failure *failure)
{
    struct http_request *request = context;
    struct caller caller = *request->caller;
    const char *state = json_get_text(session, "state");
    if (failure && failure->code != FAILURE_NOT_FOUND)
        http_fail(request, failure);
    else if (failure || text_equal(state, "closed"))
        e2b_reply_error(request, 502, "The sandbox was not found: it was killed, or its time ran out.");
    else if (text_equal(state, "lost"))
        e2b_reply_error(request, 502, "The sandbox was lost with its worker. Connect to bring it back.");
    else if (!e2b_wakes_on_use(session) && !e2b_is_running(session))
        e2b_reply_error(request, 502, "The sandbox is paused. Connect to resume it.");
    else
        guard_admit(request, &caller);
}

static void on_recalled(void *context, const struct auth_result *identity)
{
    struct http_request *request = context;
    if (identity->failure.code != FAILURE_NONE) {
        http_fail(request, &identity->failure);
        return;
    }
    *request->caller = identity->caller;
    hub_get_session(request->gateway->hub, request->caller, e2b_sandbox_id(request), on_session, request);
}

void e2b_admit_signed(struct http_request *request, const char *sandbox, const char *token_id)
{
    struct auth_result identity;
    http_set_param(request, "sandbox", sandbox);
    if (auth_recall(request->gateway, token_id, &identity, on_recalled, request))
        on_recalled(request, &identity);
}

struct key_search {
    bool is_from_todays_operator; /* The operator's id stays the same when the token is changed. */
    bus_callback *done;
    void *context;
};

static void on_record(void *context, json_t *record, const struct failure *failure)
{
    struct key_search *search = context;
    json_t *token_id = json_object_get(json_object_get(record, "value"), "token_id");
    struct failure changed;
    if (text_equal(json_string_value(token_id), OPERATOR_TOKEN_ID) && !search->is_from_todays_operator) {
        failure_set(&changed, FAILURE_UNAUTHORIZED,
                    "The API key that this access token came from was changed. Connect with the new one.");
        failure = &changed;
    }
    search->done(search->context, failure ? NULL : token_id, failure);
    free(search);
}

void e2b_find_key(struct http_request *request, const char *sandbox, const char *token, bus_callback *done,
                  void *context)
{
    const struct settings *settings = request->gateway->settings;
    char key[SHA256_HEX_SIZE], operators[SHA256_HEX_SIZE];
    crypto_hmac_hex(settings_text(settings, "auth.token"), sandbox, strlen(sandbox), operators);
    struct key_search *search = memory_new(sizeof *search);
    *search = (struct key_search){settings_flag(settings, "auth.disabled") || crypto_equal(token, operators),
                                  done, context};
    records_get(request->gateway->bus, record_of(sandbox, token, key), on_record, search);
}

static void on_key_found(void *context, json_t *token_id, const struct failure *failure)
{
    struct http_request *request = context;
    struct auth_result identity;
    if (failure && failure->code == FAILURE_NOT_FOUND)
        e2b_reply_error(request, 502,
                        "The sandbox was not found: it was killed, or this is not its access token.");
    else if (failure)
        http_fail(request, failure);
    else if (auth_recall(request->gateway, json_string_value(token_id), &identity, on_recalled, request))
        on_recalled(request, &identity);
}

void e2b_guard_sandbox(struct http_request *request)
{
    const char *sandbox = e2b_sandbox_id(request), *token = access_token(request);
    if (!sandbox || !token || !schema_is_id(sandbox))
        http_refuse(request, FAILURE_UNAUTHORIZED,
                    "This route needs E2b-Sandbox-Id and that sandbox's X-Access-Token.");
    else
        e2b_find_key(request, sandbox, token, on_key_found, request);
}

void e2b_guard_files(struct http_request *request)
{
    if (!access_token(request) && http_query(request, "signature"))
        e2b_guard_signature(request);
    else
        e2b_guard_sandbox(request);
}
