/* Reading a request's headers, parameters and arguments. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "gateway/http/internal.h"
#include "kernelgate/text.h"

const char *http_header(const struct http_request *request, const char *name)
{
    return json_string_value(json_object_get(exchange_of(request)->head.headers, name));
}

json_t *http_all_headers(const struct http_request *request)
{
    return exchange_of(request)->head.headers;
}

const char *http_raw_target(const struct http_request *request)
{
    return exchange_of(request)->head.target;
}

const char *http_param(const struct http_request *request, const char *name)
{
    return json_string_value(json_object_get(exchange_of(request)->params, name));
}

void http_set_param(struct http_request *request, const char *name, const char *value)
{
    json_object_set_new(exchange_of(request)->params, name, json_string(value));
}

const char *http_query(const struct http_request *request, const char *name)
{
    return json_string_value(json_object_get(exchange_of(request)->target.arguments, name));
}

int http_query_integer(const struct http_request *request, const char *name, int64_t min, int64_t max,
                       int64_t *value, struct failure *failure)
{
    const char *text = http_query(request, name);
    if (!text)
        return 0;
    char *end = NULL;
    errno = 0;
    int64_t number = strtoll(text, &end, 10);
    if (end == text || *end != '\0' || errno != 0 || number < min || number > max)
        return failure_set(failure, FAILURE_BAD_REQUEST,
                           "`%s` must be a whole number from %" PRId64 " to %" PRId64 ".", name, min, max);
    *value = number;
    return 0;
}

int http_query_flag(const struct http_request *request, const char *name, bool *value,
                    struct failure *failure)
{
    const char *text = http_query(request, name);
    if (!text)
        return 0;
    *value = strcasecmp(text, "true") == 0 || text_equal(text, "1");
    if (!*value && strcasecmp(text, "false") != 0 && !text_equal(text, "0"))
        return failure_set(failure, FAILURE_BAD_REQUEST, "`%s` must be true or false.", name);
    return 0;
}

/* Keeps a string for as long as the request lasts. The first one kept under a key stays. */
static const char *keep(const struct http_request *request, const char *key, const char *text, size_t size)
{
    json_t *texts = exchange_of(request)->texts;
    if (!json_object_get(texts, key))
        json_object_set_new(texts, key, json_from_bytes(text, size));
    return json_string_value(json_object_get(texts, key));
}

const char *http_cookie(const struct http_request *request, const char *name)
{
    size_t name_length = strlen(name);
    for (const char *at = http_header(request, "cookie"); at; at = strchr(at, ';')) {
        at += strspn(at, "; \t");
        if (strncmp(at, name, name_length) == 0 && at[name_length] == '=')
            return keep(request, name, at + name_length + 1, strcspn(at + name_length + 1, ";"));
    }
    return NULL;
}

/* Whether the parameters of a list's item, which start at `at`, give it the weight q=0. */
static bool is_declined(const char *at)
{
    for (at += strcspn(at, ",;"); *at == ';'; at += strcspn(at, ",;")) {
        at += strspn(at, "; \t");
        if (strncasecmp(at, "q=", 2) == 0)
            return strtod(at + 2, NULL) == 0;
    }
    return false;
}

bool http_header_lists(const struct http_request *request, const char *name, const char *item)
{
    for (const char *at = http_header(request, name); at; at = strchr(at, ',')) {
        at += strspn(at, ", \t");
        if (strcspn(at, ",; \t") == strlen(item) && strncasecmp(at, item, strlen(item)) == 0)
            return !is_declined(at);
    }
    return false;
}

int64_t http_content_length(const struct http_request *request)
{
    return exchange_of(request)->head.content_length;
}

struct in6_addr http_peer(const struct http_request *request)
{
    return exchange_of(request)->peer;
}

/* The header, if it holds only what belongs in a URL's host or path. */
static const char *url_part(const struct http_request *request, const char *name, const char *fallback)
{
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~%:[]/";
    const char *value = http_header(request, name);
    return value && value[0] != '\0' && value[strspn(value, allowed)] == '\0' ? value : fallback;
}

const char *http_base_url(const struct http_request *request)
{
    const struct http_server *server = request->gateway->http;
    if (server->public_url[0] != '\0')
        return server->public_url;

    const char *prefix = url_part(request, "x-forwarded-prefix", "");
    char *url =
        text_format("%s://%s%s", http_header_lists(request, "x-forwarded-proto", "https") ? "https" : "http",
                    url_part(request, "host", server->address), prefix[0] == '/' ? prefix : "");
    size_t length = strlen(url);
    while (url[length - 1] == '/')
        length--;
    /* Cookies are kept in the same table, but no cookie's name holds a space. */
    const char *kept = keep(request, "base URL", url, length);
    free(url);
    return kept;
}
