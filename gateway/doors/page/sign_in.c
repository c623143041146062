#include "gateway/doors/page/sign_in.h"

#include <string.h>

#include "gateway/auth/sign_ins.h"
#include "gateway/doors/guard.h"
#include "gateway/doors/sign_on.h"
#include "kernelgate/clock.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

/* Earlier releases kept the token itself in a cookie of this name. */
#define TOKEN_COOKIE "kernelgate_token"

enum {
    SECONDS_PER_DAY = 86400
};

/*
 * With no Path, a cookie covers the folder of the address that set it. So it stays beneath a proxy's prefix,
 * even one that the gateway was not told of.
 */
static void set_cookie(struct http_request *request, const char *name, const char *value, int64_t lifetime_s)
{
    bool secure = text_starts_with(http_base_url(request), "https:");
    http_set_header(request, "Set-Cookie", "%s=%s; Max-Age=%lld; HttpOnly; SameSite=Strict%s", name, value,
                    (long long)lifetime_s, secure ? "; Secure" : "");
}

static void clear_token_cookie(struct http_request *request)
{
    if (http_cookie(request, TOKEN_COOKIE))
        set_cookie(request, TOKEN_COOKIE, "", 0);
}

/* A NULL `value` clears it. */
static void set_sign_in_cookie(struct http_request *request, const char *value)
{
    char name[COOKIE_NAME_SIZE];
    guard_cookie_name(request, name);
    double days = value ? settings_number(request->gateway->settings, "notebook.sign_in_days") : 0;
    set_cookie(request, name, value ? value : "", (int64_t)(days * SECONDS_PER_DAY));
    clear_token_cookie(request);
}

static bool says_what_to_open(const char *argument)
{
    static const char *const starts[] = {"session=", "notebook=", "workspace=", "path=", "folder=", "inbox"};
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        if (text_starts_with(argument, starts[i]))
            return true;
    }
    return false;
}

/*
 * The address is relative, so that it holds behind any proxy. The proof goes in the fragment, which only the
 * page sees; it is NULL if the token was refused.
 */
static void redirect_without_token(struct http_request *request, const char *proof)
{
    struct buffer query = {0};
    for (const char *argument = request->query; *argument != '\0';) {
        size_t length = strcspn(argument, "&");
        if (says_what_to_open(argument))
            buffer_printf(&query, "%c%.*s", query.size == 0 ? '?' : '&', (int)length, argument);
        argument += length + (argument[length] == '&');
    }
    if (proof)
        buffer_printf(&query, "#proof=%s", proof);
    else
        buffer_append_text(&query, query.size == 0 ? "?refused" : "&refused");
    http_set_header(request, "Location", "./%s", query.data);
    http_reply(request, 303, NULL, NULL, 0);
    buffer_free(&query);
}

static void on_link_checked(void *arg, json_t *sign_in, const struct failure *failure)
{
    struct http_request *request = arg;
    if (failure && failure->code != FAILURE_UNAUTHORIZED) {
        http_fail(request, failure);
        return;
    }
    if (!failure)
        set_sign_in_cookie(request, json_get_text(sign_in, "cookie"));
    redirect_without_token(request, json_get_text(sign_in, "proof"));
}

static void on_form_checked(void *arg, json_t *sign_in, const struct failure *failure)
{
    struct http_request *request = arg;
    if (failure) {
        http_fail(request, failure);
        return;
    }
    set_sign_in_cookie(request, json_get_text(sign_in, "cookie"));
    http_set_header(request, "Sign-In-Proof", "%s", json_get_text(sign_in, "proof"));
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
    return destination ? !text_equal(destination, "document")
                       : text_starts_with(http_header(request, "accept"), "image/");
}

void sign_in_by_link(struct http_request *request)
{
    /* An image in an output could otherwise sign its viewer in as someone else, unseen. */
    if (is_part_of_a_page(request))
        http_refuse(request, FAILURE_FORBIDDEN, "A sign-in link works only when it is opened as a page.");
    else if (comes_from_us(request))
        sign_in_begin(request->gateway, http_query(request, "token"), guard_cookie(request), on_link_checked,
                      request);
}

void sign_in_by_form(struct http_request *request)
{
    if (comes_from_us(request))
        sign_in_begin(request->gateway, json_get_text(request->json, "token"), guard_cookie(request),
                      on_form_checked, request);
}

void sign_in_guard(struct http_request *request)
{
    clear_token_cookie(request);
    guard_standard(request);
}

void sign_in_describe(struct http_request *request)
{
    json_t *identity = caller_to_json(request->caller);
    const struct settings *settings = request->gateway->settings;
    const char *sign_out_url = settings_text(settings, "auth.sign_out_url");
    bool needs_token = !settings_flag(settings, "auth.disabled");
    bool is_signed_on = caller_is_signed_on(request->caller);
    json_object_del(identity, "lineage");
    json_object_set_new(identity, "signed_in", json_boolean(needs_token && !is_signed_on));
    if (is_signed_on)
        json_object_set_new(identity, "signed_on_as", json_string(sign_on_header(request)));
    if (is_signed_on && sign_out_url[0] != '\0')
        json_object_set_new(identity, "sign_out_url", json_string(sign_out_url));
    if (sign_on_is_enabled(settings))
        json_object_set_new(identity, "has_sign_on", json_true());
    json_object_set_new(identity, "time", json_integer(clock_unix_ms()));
    if (gateway_keeps_notebook_files(request->gateway))
        json_object_set_new(identity, "notebook_workspace", json_string(NOTEBOOK_WORKSPACE));
    const char *proof = http_header(request, "sign-in-proof");
    if (proof) {
        char file_proof[SHA256_HEX_SIZE];
        sign_in_file_proof(proof, file_proof);
        json_object_set_new(identity, "file_proof", json_string(file_proof));
    }
    http_reply_json(request, 200, identity);
}

static void on_signed_out(void *arg, json_t *reply, const struct failure *failure)
{
    struct http_request *request = arg;
    if (failure) {
        http_fail(request, failure);
        return;
    }
    set_sign_in_cookie(request, NULL);
    http_reply(request, 204, NULL, NULL, 0);
}

void sign_out(struct http_request *request)
{
    if (comes_from_us(request))
        sign_in_end(request->gateway, guard_cookie(request), on_signed_out, request);
}
