/*
 * The URLs from download_url and upload_url. The SDK signs one with the sandbox's access token, and names no
 * sandbox, so the signature is tried against every token that may be in use. Those are kept sealed with the
 * operator's token, which is not in Redis.
 *
 * Anyone can send such a URL. So a gateway makes one pass at a time, for a few requests together, and the
 * others wait for the next.
 */
#include "gateway/doors/e2b/e2b.h"

#include <sys/queue.h>

#include "kernelgate/clock.h"
#include "kernelgate/memory.h"
#include "kernelgate/records.h"

#define RECORD_KIND "e2b_signer"
#define VERSION_PREFIX "v1_"

enum {
    DIGEST_BYTES = 32,
    PAGE_RECORDS = 500,
    WAITING_MAX = 1000,
    SIGNED_MAX_BYTES = 4400,
    PASS_BYTES = 4000, /* Of what is hashed for each record. */
};

struct signed_request {
    TAILQ_ENTRY(signed_request) link;
    struct http_request *request;
    char digest[SHA256_HEX_SIZE];
    char *text; /* What was signed, with room for the token at `token_at`. */
    size_t token_at;
};

TAILQ_HEAD(signed_requests, signed_request);

struct signatures {
    struct gateway *gateway;
    struct signed_requests checking, waiting;
    size_t count;
    bool is_busy;
};

int e2b_signatures_open(struct gateway *gateway, void **state, struct failure *failure)
{
    struct signatures *signatures = *state = memory_new(sizeof *signatures);
    signatures->gateway = gateway;
    TAILQ_INIT(&signatures->checking);
    TAILQ_INIT(&signatures->waiting);
    return 0;
}

static int digit_value(char digit)
{
    return (digit <= '9' ? digit - '0' : digit - 'a' + 10) & 15;
}

/* Doing it again unseals. Each record's key is used for only one token. */
static void seal(const struct gateway *gateway, const char *key, const char *token, char out[SHA256_HEX_SIZE])
{
    char purpose[sizeof RECORD_KIND + SHA256_HEX_SIZE];
    snprintf(purpose, sizeof purpose, RECORD_KIND " %s", key);
    crypto_hmac_hex(settings_text(gateway->settings, "auth.token"), purpose, strlen(purpose), out);
    for (size_t i = 0; out[i] && token[i]; i++)
        out[i] = "0123456789abcdef"[digit_value(out[i]) ^ digit_value(token[i])];
}

void e2b_signer_keep(struct http_request *request, const char *sandbox, const char *key, const char *token,
                     int64_t ttl_ms)
{
    char sealed[SHA256_HEX_SIZE];
    seal(request->gateway, key, token, sealed);
    json_t *value =
        json_pack("{ss ss ss}", "sandbox", sandbox, "token_id", request->caller->token_id, "sealed", sealed);
    struct record_write write = {
        .if_version = RECORD_ANY_VERSION, .ttl_ms = ttl_ms, .payer = request->caller->user};
    records_put(request->gateway->bus, (struct record_id){RECORD_KIND, "", key}, value, &write, NULL, NULL);
    json_decref(value);
}

void e2b_signer_drop(struct http_request *request, const char *key)
{
    records_delete(request->gateway->bus, (struct record_id){RECORD_KIND, "", key}, NULL, NULL);
}

static struct http_request *take(struct signatures *signatures, struct signed_request *item)
{
    struct http_request *request = item->request;
    TAILQ_REMOVE(&signatures->checking, item, link);
    signatures->count--;
    free(item->text);
    free(item);
    return request;
}

static void try_signer(struct signatures *signatures, const json_t *record)
{
    const json_t *signer = json_object_get(record, "value");
    char token[SHA256_HEX_SIZE], digest[SHA256_HEX_SIZE];
    seal(signatures->gateway, json_get_text(record, "key"), json_get_text(signer, "sealed"), token);
    for (struct signed_request *item = TAILQ_FIRST(&signatures->checking), *next; item; item = next) {
        next = TAILQ_NEXT(item, link);
        memcpy(item->text + item->token_at, token, SHA256_HEX_SIZE - 1);
        crypto_sha256_hex(item->text, strlen(item->text), digest);
        if (crypto_equal(digest, item->digest))
            e2b_admit_signed(take(signatures, item), json_get_text(signer, "sandbox"),
                             json_get_text(signer, "token_id"));
    }
}

static void begin_pass(struct signatures *signatures);

static void on_page(void *context, json_t *page, const struct failure *failure)
{
    struct signatures *signatures = context;
    const json_t *records = json_object_get(page, "records");
    for (size_t i = 0; i < json_array_size(records) && !TAILQ_EMPTY(&signatures->checking); i++)
        try_signer(signatures, json_array_get(records, i));
    const char *after = json_get_text(page, "next");
    if (after && !TAILQ_EMPTY(&signatures->checking)) {
        records_list(signatures->gateway->bus, RECORD_KIND, "", after, PAGE_RECORDS, on_page, signatures);
        return;
    }
    struct failure wrong;
    failure_set(&wrong, FAILURE_UNAUTHORIZED, "The URL's signature is wrong, or its sandbox has ended.");
    for (struct signed_request *item = TAILQ_FIRST(&signatures->checking), *next; item; item = next) {
        next = TAILQ_NEXT(item, link);
        http_fail(take(signatures, item), failure ? failure : &wrong);
    }
    begin_pass(signatures);
}

static void begin_pass(struct signatures *signatures)
{
    signatures->is_busy = !TAILQ_EMPTY(&signatures->waiting);
    for (size_t bytes = 0; bytes < PASS_BYTES && !TAILQ_EMPTY(&signatures->waiting);) {
        struct signed_request *item = TAILQ_FIRST(&signatures->waiting);
        bytes += strlen(item->text);
        TAILQ_REMOVE(&signatures->waiting, item, link);
        TAILQ_INSERT_TAIL(&signatures->checking, item, link);
    }
    if (signatures->is_busy)
        records_list(signatures->gateway->bus, RECORD_KIND, "", NULL, PAGE_RECORDS, on_page, signatures);
}

static bool decode_signature(const char *signature, char digest[SHA256_HEX_SIZE])
{
    if (!text_starts_with(signature, VERSION_PREFIX))
        return false;
    char *padded = text_format("%.64s=", signature + strlen(VERSION_PREFIX));
    /* A `+` that was not escaped on the way. */
    for (char *space = padded; (space = strchr(space, ' '));)
        *space = '+';
    struct buffer bytes = {0};
    bool is_whole = base64_append_decoded(&bytes, padded, strlen(padded)) && bytes.size == DIGEST_BYTES;
    for (size_t i = 0; is_whole && i < DIGEST_BYTES; i++)
        snprintf(digest + 2 * i, 3, "%02x", (unsigned char)bytes.data[i]);
    buffer_free(&bytes);
    free(padded);
    return is_whole;
}

static const char *query_or_empty(const struct http_request *request, const char *name)
{
    return http_query(request, name) ? http_query(request, name) : "";
}

void e2b_guard_signature(struct http_request *request)
{
    struct signatures *signatures = request->shared_state;
    const char *path = query_or_empty(request, "path"), *user = query_or_empty(request, "username"),
               *expiry = query_or_empty(request, "signature_expiration");
    char digest[SHA256_HEX_SIZE];
    /* With a colon in the user, the text that was signed could be read as another path and operation. */
    if (!decode_signature(http_query(request, "signature"), digest) || strchr(user, ':') ||
        expiry[strspn(expiry, "0123456789")] ||
        strlen(path) + strlen(user) + strlen(expiry) > SIGNED_MAX_BYTES) {
        http_refuse(request, FAILURE_UNAUTHORIZED, "This is not a URL from download_url or upload_url.");
    } else if (*expiry && strtoll(expiry, NULL, 10) < clock_unix_ms() / 1000) {
        http_refuse(request, FAILURE_UNAUTHORIZED, "The URL's signature has expired.");
    } else if (signatures->count == WAITING_MAX) {
        http_refuse(request, FAILURE_RATE_LIMITED, "Too many signed URLs are waiting to be checked.");
    } else {
        struct signed_request *item = memory_new(sizeof *item);
        char *start =
            text_format("%s:%s:%s:", path, text_equal(request->method, "POST") ? "write" : "read", user);
        item->request = request;
        item->token_at = strlen(start);
        item->text = text_format("%s%*s%s%s", start, SHA256_HEX_SIZE - 1, "", *expiry ? ":" : "", expiry);
        free(start);
        memcpy(item->digest, digest, sizeof digest);
        TAILQ_INSERT_TAIL(&signatures->waiting, item, link);
        signatures->count++;
        if (!signatures->is_busy)
            begin_pass(signatures);
    }
}
