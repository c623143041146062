#include "worker/store/s3_client.h"

#include <curl/curl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <uv.h>

#include "kernelgate/crypto.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

enum {
    MAX_ATTEMPTS = 9,
    FIRST_DELAY_MS = 100,
    MAX_DELAY_MS = 4000,
    STOP_CHECK_MS = 50,
};

static char *setting_or_variable(const struct settings *settings, const char *setting, const char *variable)
{
    const char *value = settings_text(settings, setting);
    if (!*value)
        value = getenv(variable);
    return value && *value ? text_copy(value) : NULL;
}

static char *find_region(const struct settings *settings)
{
    char *region = setting_or_variable(settings, "store.s3_region", "AWS_REGION");
    if (!region)
        region = setting_or_variable(settings, "store.s3_region", "AWS_DEFAULT_REGION");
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
        .access_key = setting_or_variable(settings, "store.s3_access_key", "AWS_ACCESS_KEY_ID"),
        .secret_key = setting_or_variable(settings, "store.s3_secret_key", "AWS_SECRET_ACCESS_KEY"),
        .timeout_ms = (long)(settings_number(settings, "store.timeout_s") * 1000),
    };
    if (!*settings_text(settings, "store.s3_secret_key"))
        bucket->session_token = text_copy(getenv("AWS_SESSION_TOKEN"));
    if (bucket->access_key && bucket->secret_key)
        return 0;
    s3_bucket_free(bucket);
    return failure_set(failure, FAILURE_BAD_REQUEST,
                       "An S3 store needs store.s3_access_key and store.s3_secret_key, or AWS_ACCESS_KEY_ID "
                       "and AWS_SECRET_ACCESS_KEY.");
}

void s3_bucket_free(struct s3_bucket *bucket)
{
    free(bucket->url);
    free(bucket->region);
    free(bucket->access_key);
    free(bucket->secret_key);
    free(bucket->session_token);
    curl_global_cleanup();
}

void s3_client_close(struct s3_client *client)
{
    curl_easy_cleanup(client->curl);
    client->curl = NULL;
}

char *s3_next_element(const char **cursor, const char *tag)
{
    char *opening = text_format("<%s>", tag);
    const char *start = *cursor ? strstr(*cursor, opening) : NULL;
    if (start)
        start += strlen(opening);
    free(opening);
    const char *end = start ? strchr(start, '<') : NULL;
    if (!end)
        return NULL;
    *cursor = end;
    return memory_copy(start, end - start);
}

static size_t on_reply_bytes(char *data, size_t size, size_t count, void *context)
{
    return buffer_append(context, data, size * count) ? size * count : 0;
}

static int on_progress(void *context, curl_off_t to_get, curl_off_t got, curl_off_t to_send, curl_off_t sent)
{
    const struct s3_client *client = context;
    return client->stop && *client->stop;
}

static struct curl_slist *add_header(struct curl_slist *headers, const char *name, const char *value)
{
    char *line = text_format("%s: %s", name, value);
    headers = curl_slist_append(headers, line);
    free(line);
    return headers;
}

static CURLcode perform(struct s3_client *client, const char *method, const char *url,
                        const struct buffer *body, struct buffer *reply)
{
    const struct s3_bucket *bucket = client->bucket;
    const char *data = body && body->data ? body->data : "";
    char hash[SHA256_HEX_SIZE];
    crypto_sha256_hex(data, body ? body->size : 0, hash);
    struct curl_slist *headers = add_header(NULL, "x-amz-content-sha256", hash);
    if (bucket->session_token && *bucket->session_token)
        headers = add_header(headers, "x-amz-security-token", bucket->session_token);

    CURL *curl = client->curl;
    curl_easy_reset(curl);
    if (body) {
        headers = add_header(headers, "Content-Type", "application/octet-stream");
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body->size);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, data);
    }
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_RANGE, client->range[0] ? client->range : NULL);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    char *signing = text_format("aws:amz:%s:s3", bucket->region);
    curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, signing);
    free(signing);
    curl_easy_setopt(curl, CURLOPT_USERNAME, bucket->access_key);
    curl_easy_setopt(curl, CURLOPT_PASSWORD, bucket->secret_key);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_reply_bytes);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, reply);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, client);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, bucket->timeout_ms);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (bucket->timeout_ms + 999) / 1000);
    buffer_truncate(reply, 0);
    CURLcode result = curl_easy_perform(curl);
    curl_slist_free_all(headers);
    return result;
}

const char *s3_reply_header(const struct s3_client *client, const char *name)
{
    struct curl_header *header;
    return curl_easy_header(client->curl, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK ? header->value
                                                                                           : NULL;
}

static char *error_element(const struct buffer *reply, const char *tag)
{
    const char *cursor = reply->data;
    return s3_next_element(&cursor, tag);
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

static int explain(const struct s3_client *client, const char *method, long status,
                   const struct buffer *reply, struct failure *failure)
{
    char *code = error_element(reply, "Code"), *message = error_element(reply, "Message");
    const char *region = s3_reply_header(client, "x-amz-bucket-region");
    failure_set(failure, classify(status, code), "The store %s answered %s with %ld %.64s: %.300s",
                client->bucket->url, method, status, code ? code : "",
                message ? message : "it gave no reason.");
    free(code);
    free(message);
    if (region && !text_equal(region, client->bucket->region))
        failure_hint(failure, "Set store.s3_region to %.64s, where the bucket is, not %.64s.", region,
                     client->bucket->region);
    else if (failure->code == FAILURE_UNAUTHORIZED)
        failure_hint(failure, "Check that the bucket exists, and the keys and region in the store settings.");
    return failure->code;
}

static int attempt(struct s3_client *client, const char *method, const char *url, const struct buffer *body,
                   struct buffer *reply, struct failure *failure)
{
    CURLcode result = perform(client, method, url, body, reply);
    long status = 0;
    curl_easy_getinfo(client->curl, CURLINFO_RESPONSE_CODE, &status);
    if (result == CURLE_OK)
        return status / 100 == 2 ? 0 : explain(client, method, status, reply, failure);
    failure_set(failure, FAILURE_UNAVAILABLE, "The store %s could not be reached: %s.", client->bucket->url,
                curl_easy_strerror(result));
    return failure_hint(failure, "Check store.s3_endpoint, and try again once the store is up.");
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
