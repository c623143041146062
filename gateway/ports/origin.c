#include "gateway/ports/origin.h"

#include <string.h>

#include "kernelgate/text.h"

/* The part of ports.url after its `*.`, or NULL. */
static const char *wildcard_domain(const struct settings *settings)
{
    const char *url = settings_text(settings, "ports.url");
    return text_starts_with(url, "http://*.") || text_starts_with(url, "https://*.") ? strchr(url, '.') + 1
                                                                                     : NULL;
}

int port_origin_check_settings(const struct settings *settings, struct failure *failure)
{
    const char *url = settings_text(settings, "ports.url"), *domain = wildcard_domain(settings);
    size_t length = domain ? strspn(domain, "abcdefghijklmnopqrstuvwxyz0123456789-.:") : 0;
    if (url[0] == '\0' || (length > 0 && (domain[length] == '\0' || text_equal(domain + length, "/"))))
        return 0;
    return failure_set(
        failure, FAILURE_BAD_REQUEST,
        "ports.url is `%.200s`; write it as https://*.ports.example.net, in lower case and with "
        "no path.",
        url);
}

const char *port_origin_scheme(const struct http_request *request)
{
    const char *url = settings_text(request->gateway->settings, "ports.url");
    return text_starts_with(url[0] != '\0' ? url : http_base_url(request), "https:") ? "https" : "http";
}

/* Browsers take any name beneath localhost for one of these. Gives what follows the host, or NULL. */
static const char *after_local_host(const char *authority)
{
    static const char *const hosts[] = {"localhost", "127.0.0.1", "[::1]", "0.0.0.0", "[::]"};
    for (size_t i = 0; i < sizeof hosts / sizeof *hosts; i++) {
        if (text_starts_with(authority, hosts[i]) && strchr(":/", authority[strlen(hosts[i])]))
            return authority + strlen(hosts[i]);
    }
    return NULL;
}

char *port_origin_domain(const struct http_request *request, struct failure *failure)
{
    const char *domain = wildcard_domain(request->gateway->settings);
    if (domain)
        return text_format("%.*s", (int)strcspn(domain, "/"), domain);
    const char *port = after_local_host(strstr(http_base_url(request), "//") + 2);
    if (port)
        return text_format("localhost%.*s", (int)strcspn(port, "/"), port);
    failure_set(failure, FAILURE_CONFLICT,
                "A port needs a host name of its own, and the gateway at %.200s has none to give.",
                http_base_url(request));
    failure_hint(failure, "The operator can set ports.url to a wildcard name that leads to the gateways. Or "
                          "reach the gateway as localhost, as through `ssh -L`.");
    return NULL;
}
