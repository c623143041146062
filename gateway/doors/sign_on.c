#include "gateway/doors/sign_on.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "gateway/http/address.h"
#include "kernelgate/crypto.h"
#include "kernelgate/log.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "kernelgate/user_name.h"

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

enum {
    HEADER_NAME_SIZE = 101,
    MIN_SECRET_LENGTH = 16
};

bool sign_on_is_enabled(const struct settings *settings)
{
    return settings_text(settings, "auth.user_header")[0] != '\0';
}

static bool is_trusted(const struct settings *settings, struct in6_addr peer)
{
    const json_t *listed = settings_list(settings, "auth.trusted_proxies");
    for (size_t i = 0; i < json_array_size(listed); i++) {
        struct address_range range;
        if (address_range_parse(json_string_value(json_array_get(listed, i)), &range) &&
            address_range_holds(&range, peer))
            return true;
    }
    return false;
}

static int check_header_name(const char *name, struct failure *failure)
{
    static const char *const taken[] = {"authorization", "cookie", "host", "origin", PROXY_SECRET_HEADER};
    bool is_usable = strlen(name) < HEADER_NAME_SIZE && name[strspn(name, ALPHANUMERIC "-_")] == '\0';
    for (size_t i = 0; i < COUNT_OF(taken); i++)
        is_usable &= strcasecmp(name, taken[i]) != 0;
    if (is_usable)
        return 0;
    return failure_set(
        failure, FAILURE_BAD_REQUEST,
        "auth.user_header must name a header of its own, such as X-Forwarded-Email, and not `%.100s`.", name);
}

static int check_proxies(const struct settings *settings, struct failure *failure)
{
    const json_t *listed = settings_list(settings, "auth.trusted_proxies");
    if (json_array_size(listed) == 0)
        return failure_set(failure, FAILURE_BAD_REQUEST,
                           "auth.user_header needs auth.trusted_proxies, the addresses that may send it.");
    for (size_t i = 0; i < json_array_size(listed); i++) {
        const char *entry = json_string_value(json_array_get(listed, i));
        struct address_range range;
        if (!address_range_parse(entry, &range))
            return failure_set(failure, FAILURE_BAD_REQUEST,
                               "auth.trusted_proxies has `%.100s`, which is neither an IP address nor the "
                               "start and length of a range, such as 10.1.0.0/16.",
                               entry);
        bool is_everyone = range.bits == (IN6_IS_ADDR_V4MAPPED(&range.first) ? 96 : 0);
        if (is_everyone && settings_text(settings, "auth.proxy_secret")[0] == '\0')
            return failure_set(failure, FAILURE_BAD_REQUEST,
                               "auth.trusted_proxies has `%s`, so anyone could name any user. List the "
                               "proxy's addresses, or set auth.proxy_secret.",
                               entry);
    }
    return 0;
}

/* A session's connections come from its worker's address, which is often the proxy's too. */
static const char *way_from_sessions(const struct settings *settings)
{
    if (text_equal(settings_text(settings, "sandbox.tier"), "none"))
        return "the sandbox's tier `none`";
    bool opens_hosts = settings_flag(settings, "sandbox.network") &&
                       json_array_size(settings_list(settings, "sandbox.network_allow")) > 0;
    return opens_hosts ? "sandbox.network_allow" : NULL;
}

static int check_secret(const struct settings *settings, struct failure *failure)
{
    const char *secret = settings_text(settings, "auth.proxy_secret"), *way = way_from_sessions(settings);
    if (secret[0] != '\0' &&
        (strlen(secret) < MIN_SECRET_LENGTH || secret[strspn(secret, ALPHANUMERIC "-_+/=")] != '\0'))
        return failure_set(
            failure, FAILURE_BAD_REQUEST,
            "auth.proxy_secret must be at least %d letters and digits, as from `openssl rand -hex 32`.",
            MIN_SECRET_LENGTH);
    if (secret[0] == '\0' && way)
        return failure_set(
            failure, FAILURE_BAD_REQUEST,
            "With %s, users' code may reach the gateway from a trusted address and name any user. Set "
            "auth.proxy_secret, and have the proxy send it as Kernelgate-Proxy-Secret.",
            way);
    if (secret[0] == '\0')
        log_warning("auth.proxy_secret is not set, so any program at an address in auth.trusted_proxies can "
                    "act as any user but the operator.");
    return 0;
}

static int check_sign_out_url(const char *url, struct failure *failure)
{
    if (url[0] == '\0' || url[0] == '/' || text_starts_with(url, "https://") ||
        text_starts_with(url, "http://"))
        return 0;
    return failure_set(failure, FAILURE_BAD_REQUEST,
                       "auth.sign_out_url must start with /, https:// or http://.");
}

int sign_on_check_settings(const struct settings *settings, struct failure *failure)
{
    if (!sign_on_is_enabled(settings))
        return 0;
    if (settings_flag(settings, "auth.disabled"))
        return failure_set(
            failure, FAILURE_BAD_REQUEST,
            "auth.user_header cannot go with auth.disabled, which makes everyone the operator.");
    if (check_header_name(settings_text(settings, "auth.user_header"), failure) != 0 ||
        check_proxies(settings, failure) != 0 ||
        check_sign_out_url(settings_text(settings, "auth.sign_out_url"), failure) != 0)
        return failure->code;
    return check_secret(settings, failure);
}

const char *sign_on_header(const struct http_request *request)
{
    const char *name = settings_text(request->gateway->settings, "auth.user_header");
    char lower[HEADER_NAME_SIZE] = "";
    for (size_t i = 0; name[i] != '\0' && i + 1 < sizeof lower; i++)
        lower[i] = (char)tolower((unsigned char)name[i]);
    return lower[0] != '\0' ? http_header(request, lower) : NULL;
}

static int check_proxy(const struct http_request *request, struct failure *failure)
{
    const struct settings *settings = request->gateway->settings;
    const char *header = settings_text(settings, "auth.user_header");
    const char *secret = settings_text(settings, "auth.proxy_secret"),
               *sent = http_header(request, PROXY_SECRET_HEADER);
    if (!sign_on_header(request))
        return failure_set(failure, FAILURE_UNAUTHORIZED,
                           "You are not signed on, or your sign-on has ended.");
    if (!is_trusted(settings, http_peer(request))) {
        char peer[INET6_ADDRSTRLEN];
        address_format_host(http_peer(request), peer);
        return failure_set(failure, FAILURE_UNAUTHORIZED,
                           "The header %s is not believed from %s, which is not in auth.trusted_proxies.",
                           header, peer);
    }
    if (secret[0] != '\0' && !(sent && crypto_equal(sent, secret)))
        return failure_set(
            failure, FAILURE_UNAUTHORIZED,
            "The header %s is believed only with auth.proxy_secret in the header Kernelgate-Proxy-Secret.",
            header);
    return 0;
}

static int read_user(const struct http_request *request, char user[ID_SIZE], struct failure *failure)
{
    const char *header = settings_text(request->gateway->settings, "auth.user_header"),
               *value = sign_on_header(request);
    /* The parser joins a repeated header with commas. A digest would let one person name another's address.
     */
    if (strchr(value, ','))
        failure_set(failure, FAILURE_BAD_REQUEST, "The header %s came more than once, or holds a list.",
                    header);
    else if (value[0] == '\0')
        failure_set(failure, FAILURE_BAD_REQUEST, "The header %s is empty.", header);
    else if (!user_name_parse(value, user) || user_name_is_digest(value))
        failure_set(failure, FAILURE_BAD_REQUEST, "The header %s must be " USER_NAME_RULE ".", header);
    else if (strcasecmp(user, OPERATOR_USER) == 0)
        return failure_set(failure, FAILURE_FORBIDDEN,
                           "Nobody can sign on as `%s`: the operator signs in with a token.", user);
    else
        return 0;
    return failure_hint(failure,
                        "The operator should have the proxy replace that header with the person's address.");
}

/* The page says whom it was opened for, so that it cannot act for someone who signs on later in its browser.
 */
static int check_same_person(const struct http_request *request, const char *user, struct failure *failure)
{
    const char *expected = http_header(request, "signed-on-as");
    expected = expected ? expected : http_query(request, "signed_on_as");
    if (!expected || text_equal(expected, user))
        return 0;
    return failure_set(failure, FAILURE_UNAUTHORIZED,
                       "Someone else has signed on since this page was opened.");
}

void sign_on_identify(const struct http_request *request, struct auth_result *identity)
{
    char user[ID_SIZE];
    struct failure failure;
    if (check_proxy(request, &failure) == 0 && read_user(request, user, &failure) == 0 &&
        check_same_person(request, user, &failure) == 0) {
        *identity = (struct auth_result){.caller = caller_signed_on(user)};
    } else if (failure.code == FAILURE_UNAUTHORIZED) {
        auth_reject(identity, failure.message);
        failure_reason(&identity->failure, "sign_on");
    } else {
        identity->failure = failure;
    }
}
