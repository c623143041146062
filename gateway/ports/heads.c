#include "gateway/ports/heads.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "gateway/auth/auth.h"
#include "gateway/http/relay.h"
#include "gateway/ports/origin.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

/* These concern one connection, and each side gets its own. */
#define HOP_HEADERS                                                                                          \
    "connection", "keep-alive", "proxy-*", "te", "trailer", "transfer-encoding", "content-length", "upgrade"

static const char *const DROPPED_FROM_REQUEST[] = {HOP_HEADERS,
                                                   "expect",
                                                   "http2-settings",
                                                   "x-forwarded-proto",
                                                   "x-forwarded-host",
                                                   "sign-in-proof",
                                                   PROXY_SECRET_HEADER,
                                                   "x-access-token",
                                                   "cookie",
                                                   "e2b-traffic-access-token",
                                                   "x-forwarded-prefix",
                                                   NULL};

/*
 * X-Accel-* and X-Sendfile give orders to a proxy in front. Clear-Site-Data reaches the cookies of the whole
 * site, which may be the notebook's too.
 */
static const char *const DROPPED_FROM_REPLY[] = {HOP_HEADERS,       "date",       "x-accel-*", "x-sendfile",
                                                 "clear-site-data", "set-cookie", "alt-svc",   NULL};

static bool matches(const char *pattern, const char *name)
{
    return fnmatch(pattern, name, FNM_CASEFOLD) == 0;
}

/* llhttp lets a name hold spaces. `Content-Length ` would pass the lists, and the next reader might heed it.
 */
static bool is_dropped(const char *const *patterns, const char *name)
{
    if (strpbrk(name, " \t"))
        return true;
    while (*patterns && !matches(*patterns, name))
        patterns++;
    return *patterns != NULL;
}

static bool is_listed(const json_t *patterns, const char *name)
{
    for (size_t i = 0; i < json_array_size(patterns); i++) {
        if (matches(json_string_value(json_array_get(patterns, i)), name))
            return true;
    }
    return false;
}

/* After h2c, the server would get further requests whose headers nobody had looked at. */
bool heads_wants_upgrade(const struct http_request *request)
{
    return http_header_lists(request, "connection", "upgrade") &&
           http_header_lists(request, "upgrade", "websocket") && http_content_length(request) == 0;
}

/* Behind a proxy, Authorization may be the visitor's password for that proxy. */
static bool passes(const struct settings *settings, const char *name)
{
    const char *user_header = settings_text(settings, "auth.user_header");
    bool is_behind_proxy = settings_text(settings, "ports.url")[0] != '\0' || user_header[0] != '\0';
    if (text_equal(name, "authorization") && is_behind_proxy &&
        !settings_flag(settings, "ports.pass_authorization"))
        return false;
    return strcasecmp(name, user_header) != 0 && !is_dropped(DROPPED_FROM_REQUEST, name) &&
           !is_listed(settings_list(settings, "ports.strip_headers"), name);
}

static bool cookie_passes(const struct settings *settings, const char *cookie)
{
    char *name = memory_copy(cookie, strcspn(cookie, "=; \t"));
    bool is_private =
        matches("kernelgate_*", name) || is_listed(settings_list(settings, "ports.strip_cookies"), name);
    free(name);
    return !is_private;
}

static void write_cookies(const struct http_request *request, struct buffer *out)
{
    const char *at = http_header(request, "cookie");
    size_t count = 0;
    for (; at && *(at += strspn(at, "; \t")) != '\0'; at += strcspn(at, ";")) {
        if (cookie_passes(request->gateway->settings, at))
            buffer_printf(out, "%s%.*s", count++ == 0 ? "Cookie: " : "; ", (int)strcspn(at, ";"), at);
    }
    if (count > 0)
        buffer_append_text(out, "\r\n");
}

/* As in Content-Type. Names have no case, but some servers and clients go by the usual spelling. */
static char *capitalize(const char *name)
{
    char *copy = text_copy(name);
    for (char *at = copy; *at != '\0'; at++) {
        if ((at == copy || at[-1] == '-') && *at >= 'a' && *at <= 'z')
            *at = (char)(*at - 'a' + 'A');
    }
    return copy;
}

void heads_write_request(const struct http_request *request, const json_t *withheld, struct buffer *out)
{
    buffer_printf(out, "%s %s HTTP/1.1\r\n", request->method, http_raw_target(request));
    const char *name;
    json_t *value;
    json_object_foreach(http_all_headers(request), name, value)
    {
        if (!passes(request->gateway->settings, name) || json_array_has_text(withheld, name))
            continue;
        char *spelt = capitalize(name);
        buffer_printf(out, "%s: %s\r\n", spelt, json_string_value(value));
        free(spelt);
    }
    write_cookies(request, out);
    buffer_printf(out, "X-Forwarded-Proto: %s\r\nX-Forwarded-Host: %s\r\n", port_origin_scheme(request),
                  http_header(request, "host"));
    if (http_content_length(request) < 0)
        buffer_append_text(out, "Transfer-Encoding: chunked\r\n");
    else if (http_header(request, "content-length"))
        buffer_printf(out, "Content-Length: %" PRId64 "\r\n", http_content_length(request));
    buffer_append_text(out, heads_wants_upgrade(request) ? "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
                                                         : "Connection: close\r\n\r\n");
}

/* With a Domain, the cookie would also go to other grants' names, and perhaps to the notebook's. */
static void set_cookie_for_host(struct http_request *request, const char *cookie)
{
    struct buffer kept = {0};
    buffer_append(&kept, cookie, strcspn(cookie, ";\n"));
    for (const char *at = cookie + kept.size; *at == ';'; at += 1 + strcspn(at + 1, ";\n")) {
        if (strncasecmp(at + 1 + strspn(at + 1, " \t"), "domain", strlen("domain")) != 0)
            buffer_append(&kept, at, 1 + strcspn(at + 1, ";\n"));
    }
    if (kept.size > 0)
        http_set_header(request, "Set-Cookie", "%s", kept.data);
    buffer_free(&kept);
}

void heads_copy_reply(struct http_request *request, json_t *headers)
{
    const char *name;
    json_t *value;
    json_object_foreach(headers, name, value)
    {
        if (is_dropped(DROPPED_FROM_REPLY, name))
            continue;
        char *spelt = capitalize(name);
        http_set_header(request, spelt, "%s", json_string_value(value));
        free(spelt);
    }
    for (const char *line = json_get_text(headers, "set-cookie"); line; line = strchr(line, '\n')) {
        line += *line == '\n';
        set_cookie_for_host(request, line);
    }
    /* The host's name is the secret, so other sites are not told of it unless the server wants that. */
    if (!json_object_get(headers, "referrer-policy"))
        http_set_header(request, "Referrer-Policy", "same-origin");
}
