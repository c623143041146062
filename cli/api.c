#include "cli/api.h"

#include <stdlib.h>
#include <string.h>

#include "kernelgate/json.h"
#include "kernelgate/text.h"

enum {
    REPLY_MAX_BYTES = 64000000,
    CONNECT_TIMEOUT_S = 10,
    SILENCE_TIMEOUT_S = 600
};

struct rest_call {
    CURL *curl;
    FILE *target; /* Takes a successful reply's body in place of `reply`. */
    struct buffer reply;
};

static long reply_status(const struct rest_call *call)
{
    long status = 0;
    curl_easy_getinfo(call->curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static size_t on_body(char *data, size_t unit, size_t size, void *argument)
{
    struct rest_call *call = argument;
    if (call->target && reply_status(call) == 200)
        return fwrite(data, 1, size, call->target);
    return buffer_append(&call->reply, data, size) ? size : 0;
}

static json_t *read_reply(const struct rest_call *call, const char *url, struct failure *failure)
{
    json_t *reply = json_parse_whole(call->reply.data, call->reply.size, failure);
    if (reply_status(call) / 100 == 2)
        return reply ? reply : json_object();
    if (json_is_object(json_object_get(reply, "error")))
        failure_from_json(failure, json_object_get(reply, "error"));
    else
        failure_set(failure, FAILURE_UNAVAILABLE, "%s answered with HTTP status %ld.", url,
                    reply_status(call));
    if (failure->code == FAILURE_UNAUTHORIZED)
        failure_hint(failure, "Give a valid one with --token or KERNELGATE_TOKEN.");
    json_decref(reply);
    return NULL;
}

void api_aim(CURL *curl, const char *url, const char *token, struct curl_slist **headers)
{
    char *authorization = text_format("Authorization: Bearer %s", token);
    if (token[0] != '\0')
        *headers = curl_slist_append(*headers, authorization);
    free(authorization);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    /* Ignore proxy variables, as the WebSocket does, so that the token reaches only the gateway. */
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    /* The WebSocket honours SSL_CERT_FILE through OpenSSL, but libcurl has to be told. */
    if (getenv("SSL_CERT_FILE"))
        curl_easy_setopt(curl, CURLOPT_CAINFO, getenv("SSL_CERT_FILE"));
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, *headers);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_TIMEOUT_S);
}

/* Frees what `call` holds. */
static json_t *perform(struct rest_call *call, const struct endpoint *endpoint, const char *path,
                       struct curl_slist *headers, struct failure *failure)
{
    char *url = text_format("%s%s", endpoint->url, path);
    call->reply.max_size = REPLY_MAX_BYTES;
    CURL *curl = call->curl;
    api_aim(curl, url, endpoint->token, &headers);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)SILENCE_TIMEOUT_S);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, call);

    CURLcode outcome = curl_easy_perform(curl);
    json_t *reply = outcome == CURLE_OK ? read_reply(call, endpoint->url, failure) : NULL;
    if (outcome != CURLE_OK)
        failure_set(failure, FAILURE_UNAVAILABLE,
                    "No answer from %s (%s): check --url, and that the gateway runs.", endpoint->url,
                    curl_easy_strerror(outcome));
    curl_easy_cleanup(curl);
    curl_slist_free_all(headers);
    buffer_free(&call->reply);
    free(url);
    return reply;
}

json_t *api_call(const struct endpoint *endpoint, const char *method, const char *path, json_t *body,
                 struct failure *failure)
{
    struct rest_call call = {curl_easy_init()};
    struct curl_slist *headers = NULL;
    curl_easy_setopt(call.curl, CURLOPT_CUSTOMREQUEST, method);
    if (body) {
        char *text = json_dumps(body, JSON_COMPACT);
        curl_easy_setopt(call.curl, CURLOPT_COPYPOSTFIELDS, text);
        headers = curl_slist_append(headers, "Content-Type: application/json");
        free(text);
        json_decref(body);
    }
    return perform(&call, endpoint, path, headers, failure);
}

bool api_is_ready(const char *url, long timeout_ms)
{
    struct rest_call call = {curl_easy_init()};
    struct failure failure;
    curl_easy_setopt(call.curl, CURLOPT_TIMEOUT_MS, timeout_ms);
    json_t *reply = perform(&call, &(struct endpoint){(char *)url, ""}, "/readyz", NULL, &failure);
    bool ready = reply != NULL;
    json_decref(reply);
    return ready;
}

char *api_escape(const char *text)
{
    char *escaped = curl_easy_escape(NULL, text, 0), *copy = text_copy(escaped);
    curl_free(escaped);
    return copy;
}

json_t *api_text(const char *text)
{
    return text ? json_from_bytes(text, strlen(text)) : NULL;
}

char *api_notebook_link(const char *url, const char *token, const char *file)
{
    bool signs_in = token[0] != '\0';
    char *escaped = api_escape(token), *path = api_escape(file ? file : "");
    const char *before_path = signs_in ? "&path=" : "?path=";
    char *link =
        text_format("%s/%s%s%s%s", url, signs_in ? "?token=" : "", escaped, file ? before_path : "", path);
    free(escaped);
    free(path);
    return link;
}

static int transfer(struct rest_call *call, const struct endpoint *endpoint, const char *session,
                    const char *name, struct failure *failure)
{
    char *escaped = api_escape(name), *path = text_format("/v1/sessions/%s/files/%s", session, escaped);
    json_t *reply = perform(call, endpoint, path, NULL, failure);
    int rv = reply ? 0 : (int)failure->code;
    json_decref(reply);
    free(path);
    free(escaped);
    return rv;
}

int api_upload(const struct endpoint *endpoint, const char *session, const char *name, FILE *source,
               struct failure *failure)
{
    struct rest_call call = {curl_easy_init()};
    curl_easy_setopt(call.curl, CURLOPT_UPLOAD, 1L);
    curl_easy_setopt(call.curl, CURLOPT_READDATA, source);
    return transfer(&call, endpoint, session, name, failure);
}

int api_download(const struct endpoint *endpoint, const char *session, const char *name, FILE *target,
                 struct failure *failure)
{
    struct rest_call call = {curl_easy_init(), target};
    return transfer(&call, endpoint, session, name, failure);
}

json_t *api_list(const struct endpoint *endpoint, const char *collection, const char *user,
                 struct failure *failure)
{
    json_t *items = json_array();
    char *escaped = user ? api_escape(user) : NULL;
    char *first =
        user ? text_format("/v1/%s?user=%s&", collection, escaped) : text_format("/v1/%s?", collection);
    for (char *path = text_copy(first); path;) {
        json_t *page = api_call(endpoint, "GET", path, NULL, failure);
        json_array_extend(items, json_object_get(page, collection));
        char *next = json_get_text(page, "next") ? api_escape(json_get_text(page, "next")) : NULL;
        free(path);
        path = next ? text_format("%safter=%s", first, next) : NULL;
        free(next);
        if (!page) {
            json_decref(items);
            items = NULL;
        }
        json_decref(page);
    }
    free(first);
    free(escaped);
    return items;
}
