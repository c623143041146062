#include "gateway/doors/page/sign_in.h"

#include <string.h>

#include "gateway/auth/auth.h"
#include "gateway/auth/guard.h"
#include "kernelgate/clock.h"
#include "kernelgate/json.h"
#include "kernelgate/text.h"

enum {
    SECONDS_PER_DAY = 86400
};

/*
 * With no Path, a cookie covers the folder of the address that set it. So it stays beneath a proxy's prefix,
 * even one that the gateway was not told of.
 */
static void set_cookie(struct http_request *request, const char *token, int64_t lifetime_s)
{
    bool secure = text_starts_with(http_base_url(request), "https:");
    http_set_header(request, "Set-Cookie", SIGN_IN_COOKIE "=%s; Max-Age=%lld; HttpOnly; SameSite=Strict%s",
                    token, (long long)lifetime_s, secure ? "; Secure" : "");
}

static bool fits_cookie(const char *token)
{
    for (const char *at = token; *at != '\0'; at++) {
        if (*at <= ' ' || *at > '~' || strchr("\",;\\", *at) != NULL)
            return false;
    }
    return true;
}

static int remember(struct http_request *request, const char *token, struct failure *failure)
{
    if (!fits_cookie(token))
        return failure_set(failure, FAILURE_BAD_REQUEST,
                           "A browser cannot keep this token: it must be ASCII, with no space, quote, comma, "
                           "semicolon or backslash.");
    double days = settings_number(request->gateway->settings, "notebook.sign_in_days");
    set_cookie(request, token, (int64_t)(days * SECONDS_PER_DAY));
    return 0;
}

/* The address is relative, so that it holds behind any proxy. */
static void redirect_without_token(struct http_request *request, bool refused)
{
    struct buffer query = {0};
    for (const char *argument = request->query; *argument != '\0';) {
        size_t length = strcspn(argument, "&");
        bool kept = text_starts_with(argument, "session=") || text_starts_with(argument, "notebook=") ||
                    text_starts_with(argument, "inbox");
        if (kept)
            buffer_printf(&query, "%c%.*s", query.size == 0 ? '?' : '&', (int)length, argument);
        argument += length + (argument[length] == '&');
    }
    if (refused)
        buffer_append_text(&query, query.size == 0 ? "?refused" : "&refused");
    http_set_header(request, "Location", "./%s", query.size == 0 ? "" : query.data);
    http_reply(request, 303, NULL, NULL, 0);
    buffer_free(&query);
}

static void on_link_checked(void *arg, const struct caller *caller, const struct failure *refusal)
{
    struct http_request *request = arg;
    struct failure failure;
    if (refusal != NULL && refusal->code != FAILURE_UNAUTHORIZED)
        http_fail(request, refusal);
    else if (refusal == NULL && remember(request, http_query(request, "token"), &failure) != 0)
        http_fail(request, &failure);
    else
        redirect_without_token(request, refusal != NULL);
}

static void on_form_checked(void *arg, const struct caller *caller, const struct failure *refusal)
{
    struct http_request *request = arg;
    struct failure failure;
    if (refusal != NULL)
        http_fail(request, refusal);
    else if (remember(request, json_get_text(request->json, "token"), &failure) != 0)
        http_fail(request, &failure);
    else
        http_reply(request, 204, NULL, NULL, 0);
}

/* Refuses the request if another site's page may have sent it. */
static bool comes_from_us(struct http_request *request)
{
    struct failure failure;
    if (guard_check_origin(request, &failure) == 0)
        return true;
    http_fail(request, &failure);
    return false;
}

/* Over plain HTTP beyond localhost, browsers do not say what a fetch is for; Accept still marks an image. */
static bool is_part_of_a_page(const struct http_request *request)
{
    const char *destination = http_header(request, "sec-fetch-dest");
    return destination != NULL ? !text_equal(destination, "document")
                               : text_starts_with(http_header(request, "accept"), "image/");
}

void sign_in_by_link(struct http_request *request)
{
    /* An image in an output could otherwise sign its viewer in as someone else, unseen. */
    if (is_part_of_a_page(request))
        http_refuse(request, FAILURE_FORBIDDEN, "A sign-in link works only when it is opened as a page.");
    else if (comes_from_us(request))
        auth_identify(request->gateway, http_query(request, "token"), on_link_checked, request);
}

void sign_in_by_form(struct http_request *request)
{
    if (comes_from_us(request))
        auth_identify(request->gateway, json_get_text(request->json, "token"), on_form_checked, request);
}

void sign_in_describe(struct http_request *request)
{
    json_t *identity = caller_to_json(&request->caller);
    bool needs_token = !settings_flag(request->gateway->settings, "auth.disabled");
    json_object_del(identity, "lineage");
    json_object_set_new(identity, "signed_in", json_boolean(needs_token));
    json_object_set_new(identity, "time", json_integer(clock_unix_ms()));
    http_reply_json(request, 200, identity);
}

void sign_out(struct http_request *request)
{
    if (!comes_from_us(request))
        return;
    set_cookie(request, "", 0);
    http_reply(request, 204, NULL, NULL, 0);
}
