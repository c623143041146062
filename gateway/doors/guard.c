#include "gateway/doors/guard.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "gateway/auth/sign_ins.h"
#include "gateway/doors/sign_on.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

static void on_identified(void *request, const struct auth_result *identity)
{
    if (identity->failure.code != FAILURE_NONE)
        http_fail(request, &identity->failure);
    else
        guard_admit(request, &identity->caller);
}

void guard_token(struct http_request *request, const char *token)
{
    /* With auth.disabled, only the origin check stops any web page that the user visits from running code. */
    struct failure failure;
    struct auth_result identity;
    if (settings_flag(request->gateway->settings, "auth.disabled") &&
        guard_check_origin(request, &failure) != 0)
        http_fail(request, &failure);
    else if (auth_identify(request->gateway, token, &identity, on_identified, request))
        on_identified(request, &identity);
}

/* The password of Basic authentication, to free(); or NULL. */
static char *basic_password(const struct http_request *request)
{
    const char *basic = guard_authorization(request, "Basic"), *colon = NULL;
    struct buffer pair = {0};
    if (basic && base64_append_decoded(&pair, basic, strlen(basic)) && pair.size > 0 &&
        strlen(pair.data) == pair.size)
        colon = strchr(pair.data, ':');
    char *password = colon && colon[1] != '\0' ? text_copy(colon + 1) : NULL;
    buffer_free(&pair);
    return password;
}

void guard_header(struct http_request *request)
{
    if (!guard_authorization(request, "Basic")) {
        guard_token(request, guard_authorization(request, "Bearer"));
        return;
    }
    struct failure failure;
    char *password = basic_password(request);
    /* A browser that was given this password adds it to any site's requests, as it does a cookie. */
    if (guard_check_origin(request, &failure) != 0)
        http_fail(request, &failure);
    else
        guard_token(request, password);
    free(password);
}

void guard_cookie_name(const struct http_request *request, char name[COOKIE_NAME_SIZE])
{
    const char *url = http_base_url(request);
    const char *authority = strstr(url, "//") + 2;
    const char *after_host = authority + strcspn(authority, authority[0] == '[' ? "]" : ":/");
    after_host += after_host[0] == ']';
    unsigned long usual_port = text_starts_with(url, "https:") ? 443 : 80;
    unsigned long port = after_host[0] == ':' ? strtoul(after_host + 1, NULL, 10) : usual_port;
    snprintf(name, COOKIE_NAME_SIZE, "kernelgate_sign_in_%u", (unsigned)(uint16_t)port);
}

const char *guard_cookie(const struct http_request *request)
{
    char name[COOKIE_NAME_SIZE];
    guard_cookie_name(request, name);
    return http_cookie(request, name);
}

static bool origin_is_listed(const struct settings *settings, const char *origin);

/* Another origin's page cannot read the proof. If the operator allows that origin, its sockets need none. */
static bool needs_proof(const struct http_request *request)
{
    const char *origin = http_header(request, "origin");
    return !origin || !origin_is_listed(request->gateway->settings, origin) ||
           !text_equal(request->method, "GET") || !http_header_lists(request, "upgrade", "websocket");
}

/* A Basic password that cannot be a token is meant for the proxy in front. */
static bool offers_token(const struct http_request *request)
{
    if (!guard_authorization(request, "Basic"))
        return http_header(request, "authorization") != NULL;
    char *password = basic_password(request);
    bool may_be_token = password && auth_may_be_token(request->gateway, password);
    free(password);
    return may_be_token;
}

/*
 * The proxy's cookie needs no proof and may go with any site's requests. Links, images and scripts have no
 * Origin, but browsers say where those come from too.
 */
static int check_site(const struct http_request *request, struct failure *failure)
{
    const char *site = http_header(request, "sec-fetch-site");
    if (http_header(request, "origin") || !site || text_equal(site, "same-origin") ||
        text_equal(site, "none"))
        return guard_check_origin(request, failure);
    return failure_set(failure, FAILURE_FORBIDDEN, "Another site's page may not send this request.");
}

static void guard_sign_on(struct http_request *request)
{
    struct auth_result identity;
    sign_on_identify(request, &identity);
    if (identity.failure.code == FAILURE_NONE)
        check_site(request, &identity.failure);
    on_identified(request, &identity);
}

static void guard_sign_in(struct http_request *request, enum proof_kind kind, const char *proof)
{
    /* The cookie outranks Basic authentication, whose password may be meant for a proxy in front. */
    const char *cookie = !guard_authorization(request, "Bearer") && proof ? guard_cookie(request) : NULL;
    struct failure failure;
    struct auth_result identity;
    /* A tab that has a proof acts as its token, such as a share link's, and never as the person. */
    bool has_proof = proof && kind != PROOF_NONE;
    if (!cookie && !has_proof && sign_on_is_enabled(request->gateway->settings) && !offers_token(request))
        guard_sign_on(request);
    else if (!cookie)
        guard_header(request);
    else if (guard_check_origin(request, &failure) != 0)
        http_fail(request, &failure);
    else if (sign_in_identify(request->gateway, cookie, kind, proof, &identity, on_identified, request))
        on_identified(request, &identity);
}

void guard_standard(struct http_request *request)
{
    const char *proof = http_header(request, "sign-in-proof");
    proof = proof ? proof : http_query(request, "proof");
    if (!proof && !needs_proof(request))
        guard_sign_in(request, PROOF_NONE, "");
    else
        guard_sign_in(request, PROOF_FULL, proof);
}

void guard_file_address(struct http_request *request)
{
    const char *proof = http_query(request, "file_proof");
    if (proof)
        guard_sign_in(request, PROOF_FILES, proof);
    else
        guard_standard(request);
}

void guard_public(struct http_request *request)
{
    guard_admit(request, &(struct caller){0});
}

const char *guard_authorization(const struct http_request *request, const char *scheme)
{
    const char *header = http_header(request, "authorization");
    size_t length = strlen(scheme);
    if (!header || strcspn(header, " \t") != length || strncasecmp(header, scheme, length) != 0)
        return NULL;
    return header + length + strspn(header + length, " \t");
}

/* The host in host[:port][/path], without an IPv6 address's brackets. */
static char *host_name(const char *authority)
{
    if (authority[0] == '[')
        return memory_copy(authority + 1, strcspn(authority + 1, "]"));
    return memory_copy(authority, strcspn(authority, ":/"));
}

static bool names_host(const char *authority, const char *name)
{
    char *other = host_name(authority);
    bool same = strcasecmp(other, name) == 0;
    free(other);
    return same;
}

static bool host_is_ours(const struct gateway *gateway, const char *host)
{
    const char *public_host = strstr(settings_text(gateway->settings, "gateway.public_url"), "//");
    const json_t *listed = settings_list(gateway->settings, "gateway.allowed_hosts");
    /* A gateway that faces a network, and was told none of its names, cannot tell them from others. */
    if (!gateway->loopback && !public_host && json_array_size(listed) == 0)
        return true;

    /* DNS rebinding needs a host name, so a numeric address is always safe. */
    char *name = host_name(host);
    struct in6_addr address;
    bool ours = strcasecmp(name, "localhost") == 0 || inet_pton(AF_INET, name, &address) == 1 ||
                inet_pton(AF_INET6, name, &address) == 1 ||
                (public_host && names_host(public_host + 2, name));
    for (size_t i = 0; i < json_array_size(listed) && !ours; i++)
        ours = names_host(json_string_value(json_array_get(listed, i)), name);
    free(name);
    return ours;
}

static bool url_has_origin(const char *url, const char *origin)
{
    size_t length = strlen(origin);
    return strncasecmp(url, origin, length) == 0 && (url[length] == '\0' || url[length] == '/');
}

static bool origin_is_listed(const struct settings *settings, const char *origin)
{
    const json_t *listed = settings_list(settings, "gateway.allowed_origins");
    for (size_t i = 0; i < json_array_size(listed); i++) {
        if (url_has_origin(json_string_value(json_array_get(listed, i)), origin))
            return true;
    }
    return false;
}

static bool origin_is_allowed(const struct http_request *request, const char *origin)
{
    const struct settings *settings = request->gateway->settings;
    const char *host = http_header(request, "host");
    const char *authority = strstr(origin, "://");
    return authority && ((host && strcasecmp(authority + 3, host) == 0) ||
                         url_has_origin(settings_text(settings, "gateway.public_url"), origin) ||
                         origin_is_listed(settings, origin));
}

int guard_check_origin(const struct http_request *request, struct failure *failure)
{
    const char *host = http_header(request, "host");
    const char *origin = http_header(request, "origin");
    if (host && !host_is_ours(request->gateway, host)) {
        failure_set(failure, FAILURE_FORBIDDEN, "This gateway is not known by the host name `%.200s`.", host);
        return failure_hint(
            failure, "The operator can set gateway.public_url, or add the name to gateway.allowed_hosts.");
    }
    if (origin && !origin_is_allowed(request, origin)) {
        failure_set(failure, FAILURE_FORBIDDEN, "Pages from the origin `%.200s` may not send this request.",
                    origin);
        return failure_hint(failure,
                            "The operator can set gateway.public_url, or add it to gateway.allowed_origins.");
    }
    return 0;
}
