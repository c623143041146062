#include "worker/notify/webhook.h"

#include <curl/curl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "kernelgate/clock.h"
#include "kernelgate/crypto.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

#define KEY_PREFIX "whsec_"

enum {
    MIN_KEY_BYTES = 24,
    MAX_KEY_BYTES = 64,
    TIMEOUT_MS = 15000,
    MAX_RETRY_AFTER_S = 3600,
};

static int check_url(const char *url, struct failure *failure)
{
    CURLU *parsed = curl_url();
    bool is_valid = (text_starts_with(url, "http://") || text_starts_with(url, "https://")) &&
                    curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK;
    curl_url_cleanup(parsed);
    return is_valid ? 0
                    : failure_set(failure, FAILURE_BAD_REQUEST,
                                  "notify.url must be an address that starts with https:// or http://.");
}

static bool add_key(struct webhook *webhook, const char *text, size_t length)
{
    if (webhook->key_count == WEBHOOK_MAX_KEYS || !text_starts_with(text, KEY_PREFIX))
        return false;
    struct buffer *key = &webhook->keys[webhook->key_count++];
    return base64_append_decoded(key, text + strlen(KEY_PREFIX), length - strlen(KEY_PREFIX)) &&
           key->size >= MIN_KEY_BYTES && key->size <= MAX_KEY_BYTES;
}

static int read_keys(struct webhook *webhook, const char *text, struct failure *failure)
{
    for (size_t length; (length = strcspn(text += strspn(text, " "), " ")) > 0; text += length) {
        if (add_key(webhook, text, length))
            continue;
        failure_set(failure, FAILURE_BAD_REQUEST,
                    "notify.secret must be " KEY_PREFIX
                    " and then %d to %d bytes in base64, or two of those.",
                    MIN_KEY_BYTES, MAX_KEY_BYTES);
        return failure_hint(failure, "Make one with: echo " KEY_PREFIX "$(openssl rand -base64 32)");
    }
    return 0;
}

int webhook_init(struct webhook *webhook, const struct settings *settings, struct failure *failure)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
    *webhook = (struct webhook){.url = settings_text(settings, "notify.url")};
    if (check_url(webhook->url, failure) == 0 &&
        read_keys(webhook, settings_text(settings, "notify.secret"), failure) == 0)
        return 0;
    webhook_free(webhook);
    return failure->code;
}

void webhook_free(struct webhook *webhook)
{
    for (size_t i = 0; i < webhook->key_count; i++)
        buffer_free(&webhook->keys[i]);
    curl_global_cleanup();
}

/* Takes `line`. */
static struct curl_slist *add_header(struct curl_slist *headers, char *line)
{
    headers = curl_slist_append(headers, line);
    free(line);
    return headers;
}

static char *signature_header(const struct webhook *webhook, const struct message *message, long long unix_s)
{
    char *content = text_format("%s.%lld.%s", message->id, unix_s, message->body);
    struct buffer line = {0};
    buffer_append_text(&line, "webhook-signature:");
    for (size_t i = 0; i < webhook->key_count; i++) {
        unsigned char digest[SHA256_BYTES];
        crypto_hmac(webhook->keys[i].data, webhook->keys[i].size, content, strlen(content), digest);
        buffer_append_text(&line, " v1,");
        base64_append(&line, digest, sizeof digest);
    }
    free(content);
    return buffer_take(&line);
}

static struct curl_slist *make_headers(const struct webhook *webhook, const struct message *message)
{
    /* With the last three, ntfy shows those members of the body, and not the JSON itself. */
    static const char *const fixed[] = {"Content-Type: application/json", "X-Template: yes",
                                        "X-Title: {{.title}}", "X-Message: {{.question}}"};
    struct curl_slist *headers = NULL;
    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        headers = curl_slist_append(headers, fixed[i]);
    headers = curl_slist_append(headers, "User-Agent: kernelgate/" KERNELGATE_VERSION);
    headers = add_header(headers, text_format("X-Click: %s", message->link));
    long long unix_s = clock_unix_ms() / 1000;
    headers = add_header(headers, text_format("webhook-id: %s", message->id));
    headers = add_header(headers, text_format("webhook-timestamp: %lld", unix_s));
    return webhook->key_count > 0 ? add_header(headers, signature_header(webhook, message, unix_s)) : headers;
}

/* Only the status counts, and an error page may quote the URL. */
static size_t discard(char *data, size_t size, size_t count, void *context)
{
    return size * count;
}

static int on_progress(void *stop, curl_off_t to_get, curl_off_t got, curl_off_t to_send, curl_off_t sent)
{
    return stop && *(const atomic_bool *)stop;
}

static void explain(struct webhook_reply *reply, CURLcode result)
{
    struct failure *failure = &reply->failure;
    if (reply->status < 200) {
        failure_set(failure, FAILURE_UNAVAILABLE, "notify.url gave no answer: %s.",
                    curl_easy_strerror(result));
        return;
    }
    failure_set(failure, FAILURE_UNAVAILABLE, "notify.url answered with status %ld.", reply->status);
    if (reply->status / 100 == 3)
        failure_hint(failure, "Redirects are not followed: set notify.url to the final address.");
    else if (reply->status / 100 == 4 && reply->status != 429)
        failure_hint(failure, "Check notify.url, and notify.secret if the receiver verifies it.");
}

struct webhook_reply webhook_post(const struct webhook *webhook, const struct message *message,
                                  const atomic_bool *stop)
{
    struct webhook_reply reply = {0};
    CURL *curl = curl_easy_init();
    if (!curl) {
        explain(&reply, CURLE_FAILED_INIT);
        return reply;
    }
    struct curl_slist *headers = make_headers(webhook, message);
    curl_easy_setopt(curl, CURLOPT_URL, webhook->url);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, message->body);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, discard);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, stop);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)TIMEOUT_MS);
    CURLcode result = curl_easy_perform(curl);
    curl_off_t retry_after_s = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &reply.status);
    curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &retry_after_s);
    curl_easy_cleanup(curl);
    curl_slist_free_all(headers);
    /* After a 2xx the receiver has the message, even if the rest of its reply is cut off. */
    if (reply.status / 100 != 2) {
        reply.retry_after_ms = MIN(MAX(retry_after_s, 0), MAX_RETRY_AFTER_S) * 1000;
        explain(&reply, result);
    }
    return reply;
}
