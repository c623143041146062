#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "common/bus/address.h"
#include "kernelgate/memory.h"

static void reads_each_form_of_url(void **state)
{
    static const struct {
        const char *text, *where, *user, *password;
        int database;
    } cases[] = {
        {"redis://cache", "cache:6379", "", "", 0},
        {"REDIS://cache:7000/", "cache:7000", "", "", 0},
        {"rediss://ada:pw@cache/2", "cache:6379", "ada", "pw", 2},
        {"redis://[::1]:7000/12", "[::1]:7000", "", "", 12},
        {"redis://:pw@cache", "cache:6379", "", "pw", 0},
        {"redis://pw@cache", "cache:6379", "", "pw", 0},
        {"redis://ada:a%40b%25@cache/3", "cache:6379", "ada", "a@b%", 3},
        {"redis://ada:a@b/c:d@cache", "cache:6379", "ada", "a@b/c:d", 0},
        {"unix:///run/a@b.sock", "/run/a@b.sock", "", "", 0},
        {"unix://ada:pw@/run/redis.sock", "/run/redis.sock", "ada", "pw", 0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct redis_url url;
        struct failure failure;
        char where[REDIS_ENDPOINT_TEXT_SIZE];
        assert_int_equal(redis_url_parse(cases[i].text, &url, &failure), 0);
        redis_endpoint_format(&url.endpoint, where);
        assert_string_equal(where, cases[i].where);
        assert_string_equal(url.user, cases[i].user);
        assert_string_equal(url.password, cases[i].password);
        assert_int_equal(url.database, cases[i].database);
        assert_int_equal(url.has_tls, strncmp(cases[i].text, "rediss:", 7) == 0);
    }
}

static void names_the_fault_and_never_the_password(void **state)
{
    static const char *const cases[][2] = {
        {"", "--redis"},
        {"cache:6379", "must be redis://"},
        {"rediss://:hunter@", "host and port"},
        {"redis://:hunter@", "host and port"},
        {"redis://:hunter@cache:0", "host and port"},
        {"redis://:hunter@cache:65536", "host and port"},
        {"redis://:hunter@[::1", "host and port"},
        {"redis://:hunter@cache/one", "database"},
        {"redis://:hunter%00@cache", "%00"},
        {"unix://redis.sock", "whole path"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct redis_url url;
        struct failure failure;
        assert_int_equal(redis_url_parse(cases[i][0], &url, &failure), FAILURE_BAD_REQUEST);
        assert_non_null(strstr(failure.message, cases[i][1]));
        assert_null(strstr(failure.message, "hunter"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(reads_each_form_of_url),
                                       cmocka_unit_test(names_the_fault_and_never_the_password)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
