#include "cli/mcp_relay.h"

#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "cli/api.h"
#include "kernelgate/mcp.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

enum {
    REPLY_MAX_BYTES = 64000000,
    FAREWELL_TIMEOUT_MS = 1000,
};

struct post {
    struct mcp_relay *relay;
    json_t *message;
    CURL *curl; /* NULL while it waits for its turn. */
    struct curl_slist *headers;
    struct buffer body, reply;
    size_t scanned; /* How much of an event stream's `reply` is known to hold no line break. */
    bool sent;
    bool answered;
    bool silent;  /* The relay made it, or it was cancelled: the client expects no response. */
    bool renewed; /* It has been sent again already, in a new session. */
    TAILQ_ENTRY(post) order;
};

struct mcp_relay {
    CURLM *multi;
    char *url;
    const char *token;
    void (*deliver)(const char *line, size_t size);
    TAILQ_HEAD(, post) posts;
    size_t count;

    /* The session of an MCP revision that has a handshake, and the `initialize` that started it. */
    char *session_id;
    json_t *initialize;
};

static bool is_method(const json_t *message, const char *method)
{
    return text_equal(json_get_text(message, "method"), method);
}

static const char *modern_version(const json_t *message)
{
    return json_string_value(mcp_meta(message, MCP_META("protocolVersion")));
}

static json_t *request_id(const json_t *message)
{
    return json_object_get(message, "method") ? json_object_get(message, "id") : NULL;
}

static void add_header(struct curl_slist **headers, const char *name, const char *value)
{
    struct buffer line = {0};
    bool plain = true;
    if (!value)
        return;
    for (const char *at = value; *at; at++)
        plain &= *at > ' ' && *at <= '~';
    buffer_printf(&line, "%s: %s", name, plain ? value : "=?base64?");
    if (!plain && base64_append(&line, value, strlen(value)))
        buffer_append_text(&line, "?=");
    *headers = curl_slist_append(*headers, line.data);
    buffer_free(&line);
}

static CURL *new_request(const struct mcp_relay *relay, const json_t *message, struct curl_slist **headers)
{
    *headers = curl_slist_append(NULL, "Content-Type: application/json");
    *headers = curl_slist_append(*headers, "Accept: application/json, text/event-stream");
    if (modern_version(message)) {
        add_header(headers, "MCP-Protocol-Version", modern_version(message));
        add_header(headers, "Mcp-Method", json_get_text(message, "method"));
        add_header(headers, "Mcp-Name", mcp_target_name(message));
    } else {
        add_header(headers, "Mcp-Session-Id", relay->session_id);
    }
    CURL *curl = curl_easy_init();
    api_aim(curl, relay->url, relay->token, headers);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    return curl;
}

static void pass_event(struct post *post, const char *data, size_t size)
{
    json_t *message = json_loadb(data, size, JSON_ALLOW_NUL, NULL);
    post->answered |= message && !json_object_get(message, "method");
    if (message)
        post->relay->deliver(data, size);
    json_decref(message);
}

static bool is_stream(const struct post *post)
{
    const char *type = NULL;
    curl_easy_getinfo(post->curl, CURLINFO_CONTENT_TYPE, &type);
    return text_starts_with(type, "text/event-stream");
}

static size_t on_body(char *data, size_t unit, size_t size, void *context)
{
    static const char field[] = "data: ";
    struct post *post = context;
    struct buffer *reply = &post->reply;
    if (!buffer_append(reply, data, size))
        return 0;
    if (!is_stream(post))
        return size;
    for (char *end; (end = memchr(reply->data + post->scanned, '\n', reply->size - post->scanned));) {
        size_t length = (size_t)(end - reply->data);
        if (text_starts_with(reply->data, field))
            pass_event(post, reply->data + strlen(field), length - strlen(field));
        buffer_consume(reply, length + 1);
        post->scanned = 0;
    }
    post->scanned = reply->size;
    return size;
}

/* When a reused connection breaks before the reply, libcurl sends again, which would run the code twice. */
static int on_sending(void *context, char *peer, char *local, int peer_port, int local_port)
{
    struct post *post = context;
    if (post->sent && is_method(post->message, "tools/call"))
        return CURL_PREREQFUNC_ABORT;
    post->sent = true;
    return CURL_PREREQFUNC_OK;
}

static void start(struct post *post)
{
    post->sent = false;
    json_append(&post->body, post->message);
    post->reply.max_size = REPLY_MAX_BYTES;
    post->curl = new_request(post->relay, post->message, &post->headers);
    curl_easy_setopt(post->curl, CURLOPT_POSTFIELDS, post->body.data);
    curl_easy_setopt(post->curl, CURLOPT_PREREQFUNCTION, on_sending);
    curl_easy_setopt(post->curl, CURLOPT_PREREQDATA, post);
    curl_easy_setopt(post->curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(post->curl, CURLOPT_WRITEDATA, post);
    curl_easy_setopt(post->curl, CURLOPT_PRIVATE, post);
    curl_multi_add_handle(post->relay->multi, post->curl);
}

static void stop(struct post *post)
{
    if (post->curl)
        curl_multi_remove_handle(post->relay->multi, post->curl);
    curl_easy_cleanup(post->curl);
    curl_slist_free_all(post->headers);
    buffer_free(&post->body);
    buffer_free(&post->reply);
    post->curl = NULL;
    post->headers = NULL;
}

static void discard(struct mcp_relay *relay, struct post *post)
{
    stop(post);
    TAILQ_REMOVE(&relay->posts, post, order);
    relay->count--;
    json_decref(post->message);
    free(post);
}

/* What follows an `initialize` needs the session id from its reply. */
static void start_those_due(struct mcp_relay *relay)
{
    struct post *post;
    TAILQ_FOREACH(post, &relay->posts, order)
    {
        if (!post->curl)
            start(post);
        if (is_method(post->message, "initialize"))
            break;
    }
}

static struct post *new_post(struct mcp_relay *relay, json_t *message)
{
    struct post *post = memory_new(sizeof *post);
    *post = (struct post){relay, message};
    relay->count++;
    return post;
}

/* Returns true if the gateway needs no message. In the revision without sessions, closing the POST cancels
 * it. */
static bool cancel_here(struct mcp_relay *relay, const json_t *id)
{
    struct post *post;
    TAILQ_FOREACH(post, &relay->posts, order)
    {
        if (!json_equal(request_id(post->message), id))
            continue;
        post->silent = true;
        if (post->curl && !modern_version(post->message))
            return false;
        discard(relay, post);
        break;
    }
    return true;
}

void mcp_relay_send(struct mcp_relay *relay, json_t *message)
{
    if (is_method(message, "notifications/cancelled") &&
        cancel_here(relay, json_object_get(json_object_get(message, "params"), "requestId"))) {
        json_decref(message);
    } else {
        struct post *post = new_post(relay, message);
        TAILQ_INSERT_TAIL(&relay->posts, post, order);
    }
    start_those_due(relay);
}

static void deliver_json(struct mcp_relay *relay, json_t *message)
{
    struct buffer line = {0};
    json_append(&line, message);
    relay->deliver(line.data, line.size);
    buffer_free(&line);
    json_decref(message);
}

/* The gateway's error has no id if it could not read the request. The client needs one, so this adds it. */
static void respond(struct post *post, CURLcode outcome, long status)
{
    json_t *id = request_id(post->message);
    json_t *reply = outcome == CURLE_OK && !is_stream(post) && post->reply.size
                        ? json_loadb(post->reply.data, post->reply.size, JSON_ALLOW_NUL, NULL)
                        : NULL;
    if (json_is_array(reply) || json_object_get(reply, "jsonrpc")) {
        if (id)
            json_object_set(reply, "id", id);
        if (id || json_is_array(reply) || status == 400)
            deliver_json(post->relay, json_incref(reply));
    } else if (id) {
        char *cause = outcome == CURLE_ABORTED_BY_CALLBACK ? text_copy("the connection broke")
                      : outcome != CURLE_OK                ? text_copy(curl_easy_strerror(outcome))
                                            : text_format("HTTP status %ld without a response", status);
        struct failure failure;
        failure_set(&failure, FAILURE_UNAVAILABLE, "The gateway at %s gave no answer: %s.", post->relay->url,
                    cause);
        failure_hint(&failure, "Check that it is up. Code that had been sent may have run.");
        deliver_json(post->relay,
                     mcp_error(id, RPC_INTERNAL_ERROR, failure_to_json(&failure), failure.message));
        free(cause);
    }
    json_decref(reply);
}

static void note_session(struct mcp_relay *relay, const struct post *post)
{
    struct curl_header *header;
    if (curl_easy_header(post->curl, "Mcp-Session-Id", 0, CURLH_HEADER, -1, &header) != CURLHE_OK)
        return;
    free(relay->session_id);
    relay->session_id = text_copy(header->value);
    json_incref(post->message);
    json_decref(relay->initialize);
    relay->initialize = post->message;
}

/* A client on standard input cannot know that its session has expired, so we start another for it. */
static void renew_session(struct mcp_relay *relay, struct post *refused)
{
    stop(refused);
    refused->renewed = true;
    if (!is_method(TAILQ_FIRST(&relay->posts)->message, "initialize")) {
        struct post *handshake = new_post(relay, json_incref(relay->initialize));
        handshake->silent = true;
        TAILQ_INSERT_HEAD(&relay->posts, handshake, order);
    }
}

static void finish(struct mcp_relay *relay, struct post *post, CURLcode outcome)
{
    long status = 0;
    curl_easy_getinfo(post->curl, CURLINFO_RESPONSE_CODE, &status);
    if (status == 404 && relay->initialize && !post->renewed && !post->silent &&
        !modern_version(post->message)) {
        renew_session(relay, post);
        return;
    }
    if (is_method(post->message, "initialize"))
        note_session(relay, post);
    if (!post->answered && !post->silent)
        respond(post, outcome, status);
    discard(relay, post);
}

void mcp_relay_wait(struct mcp_relay *relay, struct curl_waitfd *watched, unsigned count, int timeout_ms)
{
    int ignored;
    curl_multi_poll(relay->multi, watched, count, timeout_ms, NULL);
    curl_multi_perform(relay->multi, &ignored);
    for (CURLMsg *news; (news = curl_multi_info_read(relay->multi, &ignored));) {
        char *post = NULL;
        curl_easy_getinfo(news->easy_handle, CURLINFO_PRIVATE, &post);
        finish(relay, (struct post *)post, news->data.result);
    }
    start_those_due(relay);
}

size_t mcp_relay_pending(const struct mcp_relay *relay)
{
    return relay->count;
}

struct mcp_relay *mcp_relay_new(const struct endpoint *endpoint, const char *tools, const char *session,
                                void (*deliver)(const char *line, size_t size))
{
    struct mcp_relay *relay = memory_new(sizeof *relay);
    char *url = text_format("%s/mcp?tools=%s%s%s", endpoint->url, tools, session ? "&session=" : "",
                            session ? session : "");
    *relay = (struct mcp_relay){curl_multi_init(), url, endpoint->token, deliver};
    TAILQ_INIT(&relay->posts);
    return relay;
}

static size_t ignore_body(char *data, size_t unit, size_t size, void *context)
{
    return size;
}

/* POSTs `message`, which it takes, or without one ends the session. Returns whether the gateway was there. */
static bool say_farewell(const struct mcp_relay *relay, json_t *message)
{
    struct curl_slist *headers;
    CURL *curl = new_request(relay, message, &headers);
    char *body = message ? json_dumps(message, JSON_COMPACT) : NULL;
    curl_easy_setopt(curl, body ? CURLOPT_POSTFIELDS : CURLOPT_CUSTOMREQUEST, body ? body : "DELETE");
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)FAREWELL_TIMEOUT_MS);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, ignore_body);
    bool reached = curl_easy_perform(curl) == CURLE_OK;
    curl_easy_cleanup(curl);
    curl_slist_free_all(headers);
    free(body);
    json_decref(message);
    return reached;
}

void mcp_relay_free(struct mcp_relay *relay)
{
    bool in_session = relay->session_id != NULL;
    for (struct post *post = TAILQ_FIRST(&relay->posts), *next; post; post = next) {
        next = TAILQ_NEXT(post, order);
        if (in_session && post->curl && request_id(post->message))
            in_session = say_farewell(relay, json_pack("{ss ss s{sO}}", "jsonrpc", "2.0", "method",
                                                       "notifications/cancelled", "params", "requestId",
                                                       request_id(post->message)));
        discard(relay, post);
    }
    if (in_session)
        say_farewell(relay, NULL);
    curl_multi_cleanup(relay->multi);
    json_decref(relay->initialize);
    free(relay->session_id);
    free(relay->url);
    free(relay);
}
