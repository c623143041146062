/*
 * The request that finds a role's keys due renews them. Meanwhile other threads go on with the old ones, and
 * wait only if those have expired.
 */
#include "worker/store/s3_keyring.h"

#include <stdlib.h>
#include <sys/param.h>
#include <uv.h>

#include "kernelgate/clock.h"
#include "kernelgate/log.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

enum {
    RENEW_AHEAD_MS = 15 * 60 * 1000, /* As AWS's SDKs do. */
    MAX_RETRY_MS = 30 * 1000,
    MIN_PAUSE_MS = 1000,
    MAX_FETCH_MS = 10 * 1000,
    STOP_CHECK_NS = 50 * 1000 * 1000,
};

struct s3_keyring {
    struct s3_role role;
    long timeout_ms;

    uv_mutex_t lock; /* Guards the rest, and is never held while asking. */
    uv_cond_t renewed;
    struct s3_keys keys;
    int64_t renew_at_ms;
    bool renewing;
    unsigned failed_renewals;
    struct failure failure; /* Of the last of those. */
};

char *s3_setting_or_variable(const struct settings *settings, const char *setting, const char *variable)
{
    const char *value = settings_text(settings, setting);
    if (!*value)
        value = getenv(variable);
    return value && *value ? text_copy(value) : NULL;
}

static int find_source(struct s3_keyring *keyring, const struct settings *settings, const char *bucket_region,
                       struct failure *failure)
{
    struct s3_keys *keys = &keyring->keys;
    keys->access_key = s3_setting_or_variable(settings, "store.s3_access_key", "AWS_ACCESS_KEY_ID");
    keys->secret_key = s3_setting_or_variable(settings, "store.s3_secret_key", "AWS_SECRET_ACCESS_KEY");
    if (keys->access_key && keys->secret_key) {
        if (!*settings_text(settings, "store.s3_secret_key"))
            keys->session_token = text_copy(getenv("AWS_SESSION_TOKEN"));
        return 0;
    }
    if (keys->access_key || keys->secret_key)
        return failure_set(failure, FAILURE_BAD_REQUEST, "An S3 store has one of its two keys: set %s too.",
                           keys->access_key ? "store.s3_secret_key or AWS_SECRET_ACCESS_KEY"
                                            : "store.s3_access_key or AWS_ACCESS_KEY_ID");
    if (s3_role_find(&keyring->role, bucket_region, failure) != 0)
        return failure->code;
    if (keyring->role.kind != S3_ROLE_NONE)
        return 0;
    return failure_set(failure, FAILURE_BAD_REQUEST,
                       "An S3 store needs store.s3_access_key and store.s3_secret_key, or AWS_ACCESS_KEY_ID "
                       "and AWS_SECRET_ACCESS_KEY, or a role from AWS_WEB_IDENTITY_TOKEN_FILE or "
                       "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI or AWS_CONTAINER_CREDENTIALS_FULL_URI.");
}

struct s3_keyring *s3_keyring_new(const struct settings *settings, const char *bucket_region,
                                  struct failure *failure)
{
    struct s3_keyring *keyring = memory_new(sizeof *keyring);
    keyring->timeout_ms = MIN((long)(settings_number(settings, "store.timeout_s") * 1000), MAX_FETCH_MS);
    uv_mutex_init(&keyring->lock);
    uv_cond_init(&keyring->renewed);
    if (find_source(keyring, settings, bucket_region, failure) == 0)
        return keyring;
    s3_keyring_free(keyring);
    return NULL;
}

void s3_keyring_free(struct s3_keyring *keyring)
{
    if (!keyring)
        return;
    s3_role_free(&keyring->role);
    s3_keys_free(&keyring->keys);
    uv_cond_destroy(&keyring->renewed);
    uv_mutex_destroy(&keyring->lock);
    free(keyring);
}

static bool has_valid_keys(const struct s3_keyring *keyring)
{
    return clock_unix_ms() < keyring->keys.expires_ms;
}

static int fetch(const struct s3_keyring *keyring, const atomic_bool *stop, struct s3_keys *keys,
                 struct failure *failure)
{
    int rv = s3_role_fetch(&keyring->role, keyring->timeout_ms, stop, keys, failure);
    if (rv != 0 || keys->expires_ms > clock_unix_ms())
        return rv;
    s3_keys_free(keys);
    failure_set(failure, FAILURE_UNAVAILABLE, "The keys for S3 that %s gave have already expired.",
                keyring->role.server);
    return failure_hint(failure, "Check this host's clock.");
}

/* Called with the lock, which it lets go of meanwhile. */
static int renew(struct s3_keyring *keyring, const atomic_bool *stop, struct failure *failure)
{
    struct s3_keys fresh = {0};
    keyring->renewing = true;
    uv_mutex_unlock(&keyring->lock);
    int rv = fetch(keyring, stop, &fresh, failure);
    uv_mutex_lock(&keyring->lock);
    keyring->renewing = false;
    uv_cond_broadcast(&keyring->renewed);
    if (rv != 0 && stop && *stop)
        return rv; /* That says nothing of the server, so the next request asks again. */

    if (rv == 0) {
        s3_keys_free(&keyring->keys);
        keyring->keys = fresh;
    } else {
        keyring->failed_renewals++;
        keyring->failure = *failure;
    }
    int64_t now_ms = clock_unix_ms(), left_ms = keyring->keys.expires_ms - now_ms;
    int64_t pause_ms = rv == 0 ? MAX(left_ms - RENEW_AHEAD_MS, left_ms / 2) : MIN(left_ms / 4, MAX_RETRY_MS);
    keyring->renew_at_ms = now_ms + MAX(pause_ms, MIN_PAUSE_MS);
    if (rv != 0 && left_ms > 0)
        log_warning("The keys for S3 could not be renewed, and the old ones last %lld s more. %s %s",
                    (long long)left_ms / 1000, failure->message, failure->hint);
    return rv;
}

/* Called with the lock. Threads that waited share one failure, or each would wait out a timeout in turn. */
static int bring_up_to_date(struct s3_keyring *keyring, const atomic_bool *stop, struct failure *failure)
{
    unsigned failed_before = keyring->failed_renewals;
    while (keyring->renewing && !has_valid_keys(keyring)) {
        if (stop && *stop)
            return failure_set(failure, FAILURE_UNAVAILABLE, "Stopped while waiting for the keys for S3.");
        uv_cond_timedwait(&keyring->renewed, &keyring->lock, STOP_CHECK_NS);
        if (keyring->failed_renewals != failed_before && !has_valid_keys(keyring)) {
            *failure = keyring->failure;
            return failure->code;
        }
    }
    if (keyring->renewing || (has_valid_keys(keyring) && clock_unix_ms() < keyring->renew_at_ms))
        return 0;
    int rv = renew(keyring, stop, failure);
    return has_valid_keys(keyring) ? 0 : rv;
}

int s3_keyring_get(struct s3_keyring *keyring, const atomic_bool *stop, struct s3_keys *keys,
                   struct failure *failure)
{
    uv_mutex_lock(&keyring->lock);
    int rv = keyring->role.kind == S3_ROLE_NONE ? 0 : bring_up_to_date(keyring, stop, failure);
    if (rv == 0)
        *keys = (struct s3_keys){text_copy(keyring->keys.access_key), text_copy(keyring->keys.secret_key),
                                 text_copy(keyring->keys.session_token), keyring->keys.expires_ms};
    uv_mutex_unlock(&keyring->lock);
    return rv;
}

bool s3_keyring_distrust(struct s3_keyring *keyring, const struct s3_keys *keys)
{
    if (keyring->role.kind == S3_ROLE_NONE)
        return false;
    uv_mutex_lock(&keyring->lock);
    if (text_equal(keys->session_token, keyring->keys.session_token))
        keyring->keys.expires_ms = 0;
    uv_mutex_unlock(&keyring->lock);
    return true;
}

const struct s3_role *s3_keyring_role(const struct s3_keyring *keyring)
{
    return &keyring->role;
}
