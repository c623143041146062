#include "worker/store/s3_client.h"

#include <curl/curl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernelgate/crypto.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

enum {
    ATTEMPTS = 3,
    RETRY_DELAY_US = 200000,
};

static char *setting_or_variable(const struct settings *settings, const char *setting, const char *variable)
{
    const char *value = settings_text(settings, setting);
    if (!*value)
        value = getenv(variable);
    return value && *value ? text_copy(value) : NULL;
}

int s3_bucket_init(struct s3_bucket *bucket, const char *name, const struct settings *settings,
                   struct failure *failure)
{
    const char *endpoint = settings_text(settings, "store.s3_endpoint");
    const char *region = settings_text(settings, "store.s3_region");
    if (*endpoint && ((!text_starts_with(endpoint, "http://") && !text_starts_with(endpoint, "https://")) ||
                      strchr(endpoint, '@')))
        return failure_set(failure, FAILURE_BAD_REQUEST,
                           "store.s3_endpoint must be http://HOST[:PORT] or https://HOST[:PORT].");
    size_t length = strlen(endpoint);
    while (length > 0 && endpoint[length - 1] == '/')
        length--;

    curl_global_init(CURL_GLOBAL_DEFAULT);
    *bucket = (struct s3_bucket){
        .url = *endpoint ? text_format("%.*s/%s", (int)length, endpoint, name)
                         : text_format("https://s3.%s.amazonaws.com/%s", region, name),
        .signing = text_format("aws:amz:%s:s3", region),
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
    free(bucket->signing);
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
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, bucket->signing);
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

static int explain(const struct s3_client *client, const char *method, long status,
                   const struct buffer *reply, struct failure *failure)
{
    const char *cursor = reply->data;
    char *code = s3_next_element(&cursor, "Code");
    bool missing = status == 404 && text_equal(code, "NoSuchKey");
    failure_set(failure, missing ? FAILURE_NOT_FOUND : FAILURE_UNAVAILABLE,
                "The store %s answered %s with %ld %.64s.", client->bucket->url, method, status,
                code ? code : "and no reason");
    free(code);
    if (status < 500)
        failure_hint(failure, "Check that the bucket exists, and the keys and region in the store settings.");
    return failure->code;
}

int s3_request(struct s3_client *client, const char *method, const char *target, const struct buffer *body,
               struct buffer *reply, struct failure *failure)
{
    if (!client->curl && !(client->curl = curl_easy_init()))
        return failure_set(failure, FAILURE_UNAVAILABLE, "libcurl could not start.");
    char *url = text_format("%s%s", client->bucket->url, target);
    CURLcode result;
    long status = 0;
    for (int attempt = 1;; attempt++) {
        result = perform(client, method, url, body, reply);
        curl_easy_getinfo(client->curl, CURLINFO_RESPONSE_CODE, &status);
        bool passing = result == CURLE_OK
                           ? status >= 500 || status == 429
                           : result != CURLE_ABORTED_BY_CALLBACK && result != CURLE_OPERATION_TIMEDOUT;
        if (!passing || attempt == ATTEMPTS)
            break;
        usleep(RETRY_DELAY_US * attempt);
    }
    free(url);
    if (result == CURLE_OK)
        return status / 100 == 2 ? 0 : explain(client, method, status, reply, failure);
    failure_set(failure, FAILURE_UNAVAILABLE, "The store %s could not be reached: %s.", client->bucket->url,
                curl_easy_strerror(result));
    return failure_hint(failure, "Check store.s3_endpoint, and try again once the store is up.");
}
