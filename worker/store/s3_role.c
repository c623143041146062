/* Which role the environment names. The variables, their order and the allowed hosts are botocore's. */
#include "worker/store/s3_role.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "kernelgate/clock.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

#define ECS_HOST "169.254.170.2"
#define WEB_TOKEN_FILE "AWS_WEB_IDENTITY_TOKEN_FILE"
#define RELATIVE_URI "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"
#define FULL_URI "AWS_CONTAINER_CREDENTIALS_FULL_URI"
#define CONTAINER_TOKEN "AWS_CONTAINER_AUTHORIZATION_TOKEN"

void s3_keys_free(struct s3_keys *keys)
{
    free(keys->access_key);
    free(keys->secret_key);
    free(keys->session_token);
    *keys = (struct s3_keys){0};
}

/* NULL if it is empty. */
static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* Whether plain HTTP to it stays on this machine: the loopback, or the agent of ECS or EKS. */
static bool is_local(const char *host)
{
    static const char *const names[] = {ECS_HOST, "169.254.170.23", "[fd00:ec2::23]", "localhost", "[::1]"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcasecmp(host, names[i]) == 0)
            return true;
    struct in_addr address;
    return inet_pton(AF_INET, host, &address) == 1 && ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET;
}

/* Takes `url`, which came from the variable `source`. libcurl parses it, so the host checked is the one used.
 */
static int set_url(struct s3_role *role, char *url, const char *source, struct failure *failure)
{
    role->url = url;
    CURLU *parts = curl_url();
    char *scheme = NULL, *host = NULL, *port = NULL;
    int rv = 0;
    if (curl_url_set(parts, CURLUPART_URL, url, 0) || curl_url_get(parts, CURLUPART_SCHEME, &scheme, 0) ||
        curl_url_get(parts, CURLUPART_HOST, &host, 0) ||
        curl_url_get(parts, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT) ||
        (!text_equal(scheme, "http") && !text_equal(scheme, "https")))
        rv =
            failure_set(failure, FAILURE_BAD_REQUEST, "%s does not give an http:// or https:// URL.", source);
    else if (role->kind == S3_ROLE_CONTAINER && text_equal(scheme, "http") && !is_local(host))
        rv = failure_set(failure, FAILURE_BAD_REQUEST,
                         "%s may not name %.256s: without https://, the host must be the loopback, " ECS_HOST
                         ", 169.254.170.23 or [fd00:ec2::23].",
                         source, host);
    else
        role->server = text_format("%s:%s", host, port);
    curl_free(scheme);
    curl_free(host);
    curl_free(port);
    curl_url_cleanup(parts);
    return rv;
}

static int find_sts(struct s3_role *role, const char *bucket_region, struct failure *failure)
{
    static const char *const overrides[] = {"AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL"};
    const char *ignore = variable("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS");
    for (size_t i = 0; i < COUNT_OF(overrides) && !(ignore && strcasecmp(ignore, "true") == 0); i++)
        if (variable(overrides[i]))
            return set_url(role, text_copy(variable(overrides[i])), overrides[i], failure);

    /* The host's own region comes first: a private network may reach no other's STS. */
    const char *region = variable("AWS_REGION") ? variable("AWS_REGION") : variable("AWS_DEFAULT_REGION");
    region = region ? region : bucket_region;
    char *url =
        text_format("https://sts.%s.amazonaws.com%s/", region, text_starts_with(region, "cn-") ? ".cn" : "");
    return set_url(role, url, "The region", failure);
}

static int find_web_identity(struct s3_role *role, const char *bucket_region, struct failure *failure)
{
    role->kind = S3_ROLE_WEB_IDENTITY;
    role->token_variable = WEB_TOKEN_FILE;
    role->token_file = text_copy(variable(WEB_TOKEN_FILE));
    if (!(role->arn = text_copy(variable("AWS_ROLE_ARN"))))
        return failure_set(failure, FAILURE_BAD_REQUEST, WEB_TOKEN_FILE " is set, but AWS_ROLE_ARN is not.");
    if (!(role->session_name = text_copy(variable("AWS_ROLE_SESSION_NAME"))))
        role->session_name = text_format("kernelgate-%lld", (long long)clock_unix_ms() / 1000);
    return find_sts(role, bucket_region, failure);
}

static int find_container(struct s3_role *role, struct failure *failure)
{
    role->kind = S3_ROLE_CONTAINER;
    role->token_file = text_copy(variable(CONTAINER_TOKEN "_FILE"));
    role->token = role->token_file ? NULL : text_copy(variable(CONTAINER_TOKEN));
    role->token_variable = role->token_file ? CONTAINER_TOKEN "_FILE" : CONTAINER_TOKEN;
    const char *relative = variable(RELATIVE_URI);
    if (!relative)
        return set_url(role, text_copy(variable(FULL_URI)), FULL_URI, failure);
    if (relative[0] != '/')
        return failure_set(failure, FAILURE_BAD_REQUEST, RELATIVE_URI " must start with a slash.");
    return set_url(role, text_format("http://" ECS_HOST "%s", relative), RELATIVE_URI, failure);
}

int s3_role_find(struct s3_role *role, const char *bucket_region, struct failure *failure)
{
    *role = (struct s3_role){0};
    if (variable(WEB_TOKEN_FILE))
        return find_web_identity(role, bucket_region, failure);
    return variable(RELATIVE_URI) || variable(FULL_URI) ? find_container(role, failure) : 0;
}

void s3_role_free(struct s3_role *role)
{
    free(role->url);
    free(role->server);
    free(role->arn);
    free(role->session_name);
    free(role->token_file);
    free(role->token);
}
