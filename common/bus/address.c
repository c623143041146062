#include "common/bus/address.h"

#include <curl/curl.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/un.h>

#define URL_FORMS "redis://[user:password@]host:port[/db], the same with rediss:// for TLS, or unix:///path"

enum {
    REDIS_PORT = 6379
};

/* -1 unless all of it is digits. */
static int parse_number(const char *text, size_t size, int max)
{
    int value = size > 0 ? 0 : -1;
    for (size_t i = 0; i < size; i++) {
        if (text[i] < '0' || text[i] > '9' || (value = value * 10 + text[i] - '0') > max)
            return -1;
    }
    return value;
}

static bool decode_part(const char *text, size_t size, char *out, size_t out_size)
{
    if (size == 0 || size >= out_size * 3)
        return size == 0;
    int length = 0;
    char *decoded = curl_easy_unescape(NULL, text, (int)size, &length);
    bool fits = decoded && (size_t)length < out_size && strlen(decoded) == (size_t)length;
    if (fits)
        memcpy(out, decoded, (size_t)length + 1);
    curl_free(decoded);
    return fits;
}

bool redis_endpoint_parse(const char *text, size_t size, int default_port, struct redis_endpoint *endpoint)
{
    const char *end = text + size;
    bool bracketed = size > 0 && text[0] == '[';
    const char *host = text + bracketed;
    const char *host_end = memchr(host, bracketed ? ']' : ':', (size_t)(end - host));
    if (!host_end && bracketed)
        return false;
    host_end = host_end ? host_end : end;
    size_t host_size = (size_t)(host_end - host);
    if (host_size == 0 || host_size >= sizeof endpoint->host)
        return false;
    memcpy(endpoint->host, host, host_size);
    endpoint->host[host_size] = '\0';

    const char *rest = host_end + bracketed;
    if (rest == end)
        endpoint->port = default_port;
    else
        endpoint->port = *rest == ':' ? parse_number(rest + 1, (size_t)(end - rest - 1), 65535) : -1;
    return endpoint->port > 0;
}

void redis_endpoint_format(const struct redis_endpoint *endpoint, char out[REDIS_ENDPOINT_TEXT_SIZE])
{
    const char *format = endpoint->port == 0 ? "%s" : strchr(endpoint->host, ':') ? "[%s]:%d" : "%s:%d";
    snprintf(out, REDIS_ENDPOINT_TEXT_SIZE, format, endpoint->host, endpoint->port);
}

static int parse_socket_path(const char *path, struct redis_url *url, struct failure *failure)
{
    size_t max_size = sizeof((struct sockaddr_un){0}).sun_path;
    if (path[0] != '/')
        return failure_set(failure, FAILURE_BAD_REQUEST,
                           "redis.url needs a whole path, as in unix:///run/redis.sock.");
    if (strlen(path) >= max_size)
        return failure_set(failure, FAILURE_BAD_REQUEST,
                           "The path in redis.url is too long for a Unix socket: keep it under %zu bytes.",
                           max_size);
    memcpy(url->endpoint.host, path, strlen(path) + 1);
    return 0;
}

static bool parse_credentials(const char *text, const char *end, struct redis_url *url)
{
    const char *colon = memchr(text, ':', (size_t)(end - text));
    const char *password = colon ? colon + 1 : text;
    return decode_part(text, colon ? (size_t)(colon - text) : 0, url->user, sizeof url->user) &&
           decode_part(password, (size_t)(end - password), url->password, sizeof url->password);
}

static const char *after_scheme(const char *text, const char *scheme)
{
    return strncasecmp(text, scheme, strlen(scheme)) == 0 ? text + strlen(scheme) : NULL;
}

int redis_url_parse(const char *text, struct redis_url *url, struct failure *failure)
{
    *url = (struct redis_url){0};
    if (text[0] == '\0')
        return failure_set(
            failure, FAILURE_BAD_REQUEST,
            "No Redis is named: pass --redis URL, or use `kernelgate up`, which starts its own.");
    const char *socket_rest = after_scheme(text, "unix://"), *tls_rest = after_scheme(text, "rediss://");
    const char *rest = socket_rest ? socket_rest : tls_rest ? tls_rest : after_scheme(text, "redis://");
    url->has_tls = tls_rest != NULL;
    if (!rest)
        return failure_set(failure, FAILURE_BAD_REQUEST, "redis.url must be " URL_FORMS ".");

    const char *at = socket_rest && rest[0] == '/' ? NULL : strrchr(rest, '@');
    if (at && !parse_credentials(rest, at, url))
        return failure_set(failure, FAILURE_BAD_REQUEST,
                           "The user or password in redis.url is too long, or holds %%00.");
    rest = at ? at + 1 : rest;
    if (socket_rest)
        return parse_socket_path(rest, url, failure);

    const char *slash = strchrnul(rest, '/');
    if (!redis_endpoint_parse(rest, (size_t)(slash - rest), REDIS_PORT, &url->endpoint))
        return failure_set(failure, FAILURE_BAD_REQUEST,
                           "redis.url has no valid host and port: write " URL_FORMS ".");
    if (slash[0] && slash[1] && (url->database = parse_number(slash + 1, strlen(slash + 1), 1000000)) < 0)
        return failure_set(failure, FAILURE_BAD_REQUEST,
                           "What follows the port in redis.url must be a database's number.");
    return 0;
}
