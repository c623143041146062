/* Which role the environment names, and what its replies mean. Addresses are only compared: nothing connects.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/store/s3_keyring.h"

#define WEB "AWS_WEB_IDENTITY_TOKEN_FILE=/token", "AWS_ROLE_ARN=arn"
#define RELATIVE "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI="
#define FULL "AWS_CONTAINER_CREDENTIALS_FULL_URI="

enum {
    MAX_VARIABLES = 5
};

static struct s3_keyring *keyring_for(char *const variables[MAX_VARIABLES], struct failure *failure)
{
    clearenv();
    for (int i = 0; i < MAX_VARIABLES && variables[i]; i++)
        putenv(variables[i]);
    struct settings *settings = settings_new();
    struct s3_keyring *keyring = s3_keyring_new(settings, "eu-west-1", failure);
    settings_free(settings);
    return keyring;
}

static void takes_the_sources_in_the_order_of_the_sdks(void **state)
{
    static const struct {
        const char *url;
        char *variables[MAX_VARIABLES];
    } cases[] = {
        {"fixed", {"AWS_ACCESS_KEY_ID=a", "AWS_SECRET_ACCESS_KEY=b", WEB}},
        {"https://sts.eu-west-1.amazonaws.com/", {WEB, RELATIVE "/v2"}},
        {"https://sts.us-west-2.amazonaws.com/",
         {WEB, "AWS_REGION=us-west-2", "AWS_DEFAULT_REGION=us-east-2"}},
        {"https://sts.cn-north-1.amazonaws.com.cn/", {WEB, "AWS_DEFAULT_REGION=cn-north-1"}},
        {"https://all.test", {WEB, "AWS_ENDPOINT_URL=https://all.test"}},
        {"http://sts.test",
         {WEB, "AWS_ENDPOINT_URL=https://all.test", "AWS_ENDPOINT_URL_STS=http://sts.test"}},
        {"https://sts.eu-west-1.amazonaws.com/",
         {WEB, "AWS_ENDPOINT_URL=https://all.test", "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS=True"}},
        {"http://169.254.170.2/v2/id", {RELATIVE "/v2/id", FULL "http://localhost/"}},
        {"http://169.254.170.23/v1",
         {"AWS_WEB_IDENTITY_TOKEN_FILE=", RELATIVE, FULL "http://169.254.170.23/v1"}},
        {"http://[fd00:ec2::23]/v1", {FULL "http://[fd00:ec2::23]/v1"}},
        {"http://localhost:1/", {FULL "http://localhost:1/"}},
        {"http://127.8.9.1/", {FULL "http://127.8.9.1/"}},
        {"http://[::1]:1/", {FULL "http://[::1]:1/"}},
        {"https://keys.test/", {FULL "https://keys.test/"}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct failure failure;
        struct s3_keyring *keyring = keyring_for(cases[i].variables, &failure);
        assert_non_null(keyring);
        const struct s3_role *role = s3_keyring_role(keyring);
        assert_string_equal(role->kind == S3_ROLE_NONE ? "fixed" : role->url, cases[i].url);
        s3_keyring_free(keyring);
    }
}

static void refuses_an_environment_that_makes_no_sense(void **state)
{
    static const struct {
        const char *sign;
        char *variables[MAX_VARIABLES];
    } cases[] = {
        {"or a role", {NULL}},
        {"AWS_SECRET_ACCESS_KEY too", {"AWS_ACCESS_KEY_ID=a", WEB}},
        {"AWS_ROLE_ARN is not", {"AWS_WEB_IDENTITY_TOKEN_FILE=/token"}},
        {"AWS_ENDPOINT_URL_STS does not", {WEB, "AWS_ENDPOINT_URL_STS=sts.test"}},
        {"start with a slash", {RELATIVE "@keys.test/hunter"}},
        {"http:// or https://", {FULL "ftp://localhost/hunter"}},
        {"may not name keys.test", {FULL "http://keys.test/hunter"}},
        {"may not name keys.test", {FULL "http://localhost:hunter@keys.test/"}},
        {"may not name 127.0.0.1.keys.test", {FULL "http://127.0.0.1.keys.test/hunter"}},
        {"may not name 169.254.170.22", {FULL "http://169.254.170.22/hunter"}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct failure failure;
        assert_null(keyring_for(cases[i].variables, &failure));
        assert_int_equal(failure.code, FAILURE_BAD_REQUEST);
        assert_non_null(strstr(failure.message, cases[i].sign));
        assert_null(strstr(failure.message, "hunter"));
    }
}

static int read_reply(enum s3_role_kind kind, long status, const char *text, struct s3_keys *keys,
                      struct failure *failure)
{
    const struct s3_role role = {.kind = kind, .server = "stand-in", .token_variable = "VARIABLE"};
    struct buffer reply = {0};
    buffer_append_text(&reply, text);
    int rv = s3_role_read_reply(&role, status, &reply, "hunter", keys, failure);
    buffer_free(&reply);
    return rv;
}

static void reads_keys_as_sts_writes_them(void **state)
{
    struct s3_keys keys;
    struct failure failure;
    assert_int_equal(read_reply(S3_ROLE_WEB_IDENTITY, 200,
                                "<Credentials><SessionToken>\n  t+/==\n</SessionToken><SecretAccessKey>s"
                                "</SecretAccessKey><Expiration>2030-01-01T01:00:00.5+01:00</Expiration>"
                                "<AccessKeyId>a</AccessKeyId></Credentials>",
                                &keys, &failure),
                     0);
    assert_string_equal(keys.access_key, "a");
    assert_string_equal(keys.secret_key, "s");
    assert_string_equal(keys.session_token, "t+/==");
    assert_int_equal(keys.expires_ms, 1893456000500);
    s3_keys_free(&keys);
}

#define KEYS "{\"AccessKeyId\": \"a\", \"SecretAccessKey\": \"hunter\", "

static void explains_other_replies_without_a_secret(void **state)
{
    static const struct {
        long status;
        const char *text, *sign;
        enum failure_code code;
    } cases[] = {
        {200, "", "valid AccessKeyId", FAILURE_UNAVAILABLE},
        {200, KEYS "\"Token\": \"t\\r\\nHost: x\"}", "valid Token", FAILURE_UNAVAILABLE},
        {200, KEYS "\"Token\": \"t\", \"Expiration\": \"soon\"}", "valid Expiration", FAILURE_UNAVAILABLE},
        {500, KEYS "\"Token\": ", "500: it gave no reason", FAILURE_UNAVAILABLE},
        {404, "{\"code\": \"NoRole\", \"message\": \"None.\"}", "404 NoRole: None.", FAILURE_UNAUTHORIZED},
        {400, "Token is stale\n", "400: Token is stale", FAILURE_UNAUTHORIZED},
        {400, "<Code>IDPCommunicationError</Code>", "IDPCommunicationError", FAILURE_UNAVAILABLE},
        {400, "<Code>Invalid</Code><Message>Not hunter</Message>", "quote the token", FAILURE_UNAUTHORIZED},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct s3_keys keys;
        struct failure failure;
        assert_int_equal(read_reply(S3_ROLE_CONTAINER, cases[i].status, cases[i].text, &keys, &failure),
                         cases[i].code);
        assert_non_null(strstr(failure.message, cases[i].sign));
        assert_null(strstr(failure.message, "hunter"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(takes_the_sources_in_the_order_of_the_sdks),
                                       cmocka_unit_test(refuses_an_environment_that_makes_no_sense),
                                       cmocka_unit_test(reads_keys_as_sts_writes_them),
                                       cmocka_unit_test(explains_other_replies_without_a_secret)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
