#include "worker/notify/message.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "kernelgate/clock.h"
#include "kernelgate/crypto.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

enum {
    /* Escaping can make it five times as long, and Slack refuses a block of over 3,000 characters. */
    QUESTION_BYTES = 500,
    READ_BYTES = 4000, /* Colours and leading blanks take no room in those. */
    LINKED_INCARNATION_DIGITS = 10,
};

#define WORD_JOINER "\xe2\x81\xa0"

static bool is_this_computer(const char *host)
{
    static const char *const starts[] = {"127.", "localhost", "[::1]"};
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (text_starts_with(host, starts[i]))
            return true;
    return false;
}

static bool is_base_url(const char *url)
{
    for (const unsigned char *at = (const unsigned char *)url; *at; at++)
        if (*at <= ' ' || strchr("<>|?#@", *at))
            return false;
    return text_starts_with(url, "http://") || text_starts_with(url, "https://");
}

char *message_base_url(const struct settings *settings, struct failure *doubt, struct failure *failure)
{
    const char *given = settings_text(settings, "gateway.public_url");
    const char *listen = settings_text(settings, "gateway.listen");
    if (*given && !is_base_url(given)) {
        failure_set(failure, FAILURE_BAD_REQUEST,
                    "gateway.public_url must be an address such as https://example.org/python.");
        return NULL;
    }
    char *url = *given ? text_copy(given)
                       : text_format("http://%s", text_starts_with(listen, "fd:") ? "localhost" : listen);
    for (size_t length = strlen(url); length > strlen("https://") && url[length - 1] == '/';)
        url[--length] = '\0';
    *doubt = (struct failure){0};
    if (!*given || is_this_computer(strstr(url, "//") + 2)) {
        failure_set(doubt, FAILURE_BAD_REQUEST,
                    "Links in notifications will lead to %s, which a phone may not reach.", url);
        failure_hint(doubt, "Set gateway.public_url, on each worker too, to the address that people use.");
    }
    return url;
}

/* The start of it, without colours or control characters. */
static json_t *shorten(const json_t *question)
{
    struct buffer text = {0};
    const char *data = json_string_value(question);
    size_t size = json_string_length(question), read = MIN(size, READ_BYTES);
    if (read > 0)
        text_append_plain(&text, data, utf8_whole_length(data, read));
    for (size_t i = 0; i < text.size; i++)
        if ((unsigned char)text.data[i] < ' ' && text.data[i] != '\n')
            text.data[i] = ' ';
    if (text.size > 0)
        buffer_consume(&text, strspn(text.data, " \n"));
    while (text.size > 0 && strchr(" \n", text.data[text.size - 1]))
        buffer_truncate(&text, text.size - 1);
    bool is_cut = read < size || text.size > QUESTION_BYTES;
    if (text.size > QUESTION_BYTES)
        buffer_truncate(&text, utf8_whole_length(text.data, QUESTION_BYTES));
    if (is_cut)
        buffer_append_text(&text, "…");
    json_t *shortened = text.size > 0 ? json_from_bytes(text.data, text.size) : json_string("Input");
    buffer_free(&text);
    return shortened;
}

json_t *message_excerpt(const struct prompt_origin *origin, const json_t *event)
{
    const char *kind = json_get_text(event, "kind");
    if (text_equal(kind, "tool"))
        return NULL;
    /* The rest of an approval shows code, input and environment variables, which may hold secrets. */
    json_t *question =
        shorten(json_object_get(event, text_equal(kind, "approval") ? "headline" : "question"));
    return json_pack("{ss ss ss ss ss sI sI so}", "user", origin->user, "session", origin->session,
                     "incarnation", origin->incarnation, "prompt", json_get_text(event, "prompt"), "kind",
                     kind, "seq", (json_int_t)json_get_integer(event, "seq", 0), "time",
                     (json_int_t)json_get_integer(event, "time", 0), "question", question);
}

/* Slack makes mentions and links of <...>. Chat servers that copy its format also make them of a bare @. */
static json_t *escape_for_chat(const char *text)
{
    struct buffer out = {0};
    for (; *text; text++) {
        const char *escape = *text == '&'   ? "&amp;"
                             : *text == '<' ? "&lt;"
                             : *text == '>' ? "&gt;"
                             : *text == '@' ? "@" WORD_JOINER
                                            : NULL;
        buffer_append(&out, escape ? escape : text, escape ? strlen(escape) : 1);
    }
    json_t *escaped = json_from_bytes(out.data, out.size);
    buffer_free(&out);
    return escaped;
}

static json_t *plain_block(const char *text)
{
    return json_pack("{ss s{ss so sb}}", "type", "section", "text", "type", "plain_text", "text",
                     escape_for_chat(text), "emoji", false);
}

/*
 * Slack shows `blocks`, where only our own link is markup, and uses `text` for the push notification. ntfy is
 * told by headers to show `title` and `question`. Takes `body` and `link`.
 */
static struct message compose(json_t *body, const char *identity, const char *title, char *link)
{
    const char *question = json_get_text(body, "question");
    char *text = text_format("%s: %s", title, question);
    json_t *escaped = escape_for_chat(text);
    json_t *link_block = json_pack("{ss s{ss so sb}}", "type", "section", "text", "type", "mrkdwn", "text",
                                   json_sprintf("<%s|Open in kernelgate>", link), "verbatim", true);
    json_object_update_new(body,
                           json_pack("{ss ss so s[ooo] sb ss sb sb}", "title", title, "link", link, "text",
                                     json_sprintf("%s\n%s", json_string_value(escaped), link), "blocks",
                                     plain_block(title), plain_block(question), link_block, "mrkdwn", false,
                                     "parse", "none", "unfurl_links", false, "unfurl_media", false));
    struct message message = {.link = link, .body = json_to_text(body)};
    char digest[SHA256_HEX_SIZE];
    crypto_sha256_hex(identity, strlen(identity), digest);
    snprintf(message.id, sizeof message.id, "msg_%.32s", digest);
    json_decref(escaped);
    json_decref(body);
    free(text);
    return message;
}

static json_t *begin_body(const char *type, int64_t unix_ms)
{
    char timestamp[CLOCK_ISO_SIZE];
    clock_format_iso(unix_ms, timestamp);
    return json_pack("{ss ss}", "type", type, "timestamp", timestamp);
}

struct message message_for_prompt(const char *base_url, const json_t *excerpt)
{
    static const char *const copied[] = {"user", "session", "prompt", "kind", "question"};
    json_t *body = begin_body("prompt.waiting", json_get_integer(excerpt, "time", 0));
    for (size_t i = 0; i < COUNT_OF(copied); i++)
        json_object_set(body, copied[i], json_object_get(excerpt, copied[i]));
    const char *user = json_get_text(excerpt, "user"), *session = json_get_text(excerpt, "session");

    /* One argument, so there is no & to escape; and a page that does not know the value shows the inbox. */
    struct buffer link = {0};
    buffer_printf(&link, "%s/?inbox=", base_url);
    size_t prompt_at = link.size;
    text_append_url_encoded(&link, user);
    buffer_printf(&link, "/%s/%.*s/%lld", session, LINKED_INCARNATION_DIGITS,
                  json_get_text(excerpt, "incarnation"), (long long)json_get_integer(excerpt, "seq", 0));
    char *url = buffer_take(&link);
    char *title =
        text_format("Session %s waits for %s from %s", session,
                    text_equal(json_get_text(excerpt, "kind"), "approval") ? "approval" : "an answer", user);
    struct message message = compose(body, url + prompt_at, title, url);
    free(title);
    return message;
}

struct message message_for_test(const char *base_url)
{
    char identity[UUID_SIZE];
    crypto_random_uuid(identity);
    json_t *body = begin_body("test", clock_unix_ms());
    json_object_update_new(body,
                           json_pack("{ss ss ss ss}", "user", "operator", "session", "test", "kind", "text",
                                     "question", "Open the link, and sign in if you are asked to."));
    return compose(body, identity, "A test from kernelgate", text_format("%s/?inbox", base_url));
}

void message_free(struct message *message)
{
    free(message->link);
    free(message->body);
    *message = (struct message){0};
}
