#include "worker/store/s3_client.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <uv.h>

#include "kernelgate/crypto.h"
#include "kernelgate/text.h"
#include "worker/store/s3_http.h"

enum {
    MAX_ATTEMPTS = 9,
    FIRST_DELAY_MS = 100,
    MAX_DELAY_MS = 4000,
    STOP_CHECK_MS = 50,
};

static char *find_region(const struct settings *settings)
{
    char *region = s3_setting_or_variable(settings, "store.s3_region", "AWS_REGION");
    if (!region)
        region = s3_setting_or_variable(settings, "store.s3_region", "AWS_DEFAULT_REGION");
    return region ? region : text_copy("us-east-1");
}

int s3_bucket_init(struct s3_bucket *bucket, const char *name, const struct settings *settings,
                   struct failure *failure)
{
    const char *endpoint = settings_text(settings, "store.s3_endpoint");
    if (*endpoint && ((!text_starts_with(endpoint, "http://") && !text_starts_with(endpoint, "https://")) ||
                      strchr(endpoint, '@')))
        return failure_set(failure, FAILURE_BAD_REQUEST,
                           "store.s3_endpoint must be http://HOST[:PORT] or https://HOST[:PORT].");
    size_t length = strlen(endpoint);
    while (length > 0 && endpoint[length - 1] == '/')
        length--;

    char *region = find_region(settings);
    curl_global_init(CURL_GLOBAL_DEFAULT);
    *bucket = (struct s3_bucket){
        .url = *endpoint ? text_format("%.*s/%s", (int)length, endpoint, name)
                         : text_format("https://s3.%s.amazonaws.com/%s", region, name),
        .region = region,
        .keyring = s3_keyring_new(settings, region, failure),
        .timeout_ms = (long)(settings_number(settings, "store.timeout_s") * 1000),
    };
    if (bucket->keyring)
        return 0;
    s3_bucket_free(bucket);
    return failure->code;
}

void s3_bucket_free(struct s3_bucket *bucket)
{
    free(bucket->url);
    free(bucket->region);
    s3_keyring_free(bucket->keyring);
    curl_global_cleanup();
}

void s3_client_close(struct s3_client *client)
{
    curl_easy_cleanup(client->curl);
    client->curl = NULL;
}

static CURLcode perform(struct s3_client *client, const struct s3_keys *keys, const char *method,
                        const char *url, const struct buffer *body, struct buffer *reply)
{
    const struct s3_bucket *bucket = client->bucket;
    const char *data = body && body->data ? body->data : "";
    char hash[SHA256_HEX_SIZE];
    crypto_sha256_hex(data, body ? body->size : 0, hash);
    struct curl_slist *headers = s3_add_header(NULL, "x-amz-content-sha256", hash);
    if (keys->session_token && *keys->session_token)
        headers = s3_add_header(headers, "x-amz-security-token", keys->session_token);

    CURL *curl = client->curl;
    curl_easy_reset(curl);
    if (body) {
        headers = s3_add_header(headers, "Content-Type", "application/octet-stream");
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body->size);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, data);
    }
    curl_easy_setopt(curl, CURLOPT_RANGE, client->range[0] ? client->range : NULL);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method);
    char *signing = text_format("aws:amz:%s:s3", bucket->region);
    curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, signing);
    free(signing);
    curl_easy_setopt(curl, CURLOPT_USERNAME, keys->access_key);
    curl_easy_setopt(curl, CURLOPT_PASSWORD, keys->secret_key);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, bucket->timeout_ms);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (bucket->timeout_ms + 999) / 1000);
    return s3_perform(curl, url, headers, client->stop, reply);
}

const char *s3_reply_header(const struct s3_client *client, const char *name)
{
    struct curl_header *header;
    return curl_easy_header(client->curl, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK ? header->value
                                                                                           : NULL;
}

/* What another attempt may cure is `unavailable`. */
static enum failure_code classify(long status, const char *code)
{
    if ((status == 404 && text_equal(code, "NoSuchKey")) || status == 416) /* 416: past the object's end. */
        return FAILURE_NOT_FOUND;
    bool passing = status >= 500 || status == 408 || status == 429 || text_equal(code, "RequestTimeout") ||
                   text_equal(code, "OperationAborted");
    return passing ? FAILURE_UNAVAILABLE : FAILURE_UNAUTHORIZED;
}

static int explain(const struct s3_client *client, const struct s3_keys *keys, const char *method,
                   long status, const struct buffer *reply, struct failure *failure)
{
    char *code = s3_first_element(reply->data, "Code"), *message = s3_first_element(reply->data, "Message");
    const char *region = s3_reply_header(client, "x-amz-bucket-region");
    /* A role's keys can expire on the way, or sooner than this host's clock says. */
    bool is_renewable =
        text_equal(code, "ExpiredToken") && s3_keyring_distrust(client->bucket->keyring, keys);
    failure_set(failure, is_renewable ? FAILURE_UNAVAILABLE : classify(status, code),
                "The store %s answered %s with %ld %.64s: %.300s", client->bucket->url, method, status,
                code ? code : "", message ? message : "it gave no reason.");
    free(code);
    free(message);
    if (region && !text_equal(region, client->bucket->region))
        failure_hint(failure, "Set store.s3_region to %.64s, where the bucket is, not %.64s.", region,
                     client->bucket->region);
    else if (failure->code == FAILURE_UNAUTHORIZED &&
             s3_keyring_role(client->bucket->keyring)->kind != S3_ROLE_NONE)
        failure_hint(
            failure,
            "Check that the bucket exists, and that the role may list it and get, put and delete objects.");
    else if (failure->code == FAILURE_UNAUTHORIZED)
        failure_hint(failure, "Check that the bucket exists, and the keys and region in the store settings.");
    return failure->code;
}

static int attempt(struct s3_client *client, const char *method, const char *url, const struct buffer *body,
                   struct buffer *reply, struct failure *failure)
{
    struct s3_keys keys;
    int rv = s3_keyring_get(client->bucket->keyring, client->stop, &keys, failure);
    if (rv != 0)
        return rv;
    CURLcode result = perform(client, &keys, method, url, body, reply);
    long status = 0;
    curl_easy_getinfo(client->curl, CURLINFO_RESPONSE_CODE, &status);
    if (result != CURLE_OK) {
        failure_set(failure, FAILURE_UNAVAILABLE, "The store %s could not be reached: %s.",
                    client->bucket->url, curl_easy_strerror(result));
        rv = failure_hint(failure, "Check store.s3_endpoint, and try again once the store is up.");
    } else if (status / 100 != 2) {
        rv = explain(client, &keys, method, status, reply, failure);
    }
    s3_keys_free(&keys);
    return rv;
}

/* Half of the delay is random, so that the workers that a busy store turned away do not all return at once.
 */
static bool back_off(const struct s3_client *client, int attempts)
{
    unsigned half_ms = MIN(FIRST_DELAY_MS << (attempts - 1), MAX_DELAY_MS) / 2, chance = 0;
    uv_random(NULL, NULL, &chance, sizeof chance, 0, NULL);
    for (int left_ms = (int)(half_ms + chance % half_ms); left_ms > 0; left_ms -= STOP_CHECK_MS) {
        if (client->stop && *client->stop)
            return false;
        uv_sleep(MIN(left_ms, STOP_CHECK_MS));
    }
    return true;
}

int s3_request(struct s3_client *client, const char *method, const char *target, const struct buffer *body,
               struct buffer *reply, struct failure *failure)
{
    if (!client->curl && !(client->curl = curl_easy_init()))
        return failure_set(failure, FAILURE_UNAVAILABLE, "libcurl could not start.");
    char *url = text_format("%s%s", client->bucket->url, target);
    uint64_t give_up_ns = uv_hrtime() + (uint64_t)client->bucket->timeout_ms * 1000000;
    struct failure last;
    int rv, attempts = 0;
    do
        rv = attempt(client, method, url, body, reply, &last);
    while (rv == FAILURE_UNAVAILABLE && !client->tries_once && ++attempts < MAX_ATTEMPTS &&
           (attempts == 1 || uv_hrtime() < give_up_ns) && back_off(client, attempts));
    free(url);
    if (rv != 0)
        *failure = last;
    return rv;
}
