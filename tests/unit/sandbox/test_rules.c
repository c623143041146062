/* The checks on requirements and on paths. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "kernelgate/memory.h"
#include "worker/packages/packages.h"
#include "worker/sandbox/mounts.h"

static int check(const char *setting, const char *value, const char *requirement)
{
    struct failure failure;
    struct settings *settings = settings_new();
    assert_int_equal(settings_set(settings, setting, value, &failure), 0);
    json_t *requirements = json_pack("[s]", requirement);
    int code = packages_check(settings, requirements, &failure);
    json_decref(requirements);
    settings_free(settings);
    return code;
}

static void names_with_versions_extras_and_markers_pass(void **state)
{
    static const char *const good[] = {
        "scipy",  " NumPy >= 2, <3 ", "polars[excel,pandas]~=1.2",      "zope.interface",
        "a==1.*", "torch==2.1+cpu",   "tomli; python_version < '3.11'", "more-zip"};
    for (size_t i = 0; i < COUNT_OF(good); i++)
        assert_int_equal(check("packages.enabled", "true", good[i]), 0);
}

static void options_files_addresses_and_shell_words_do_not(void **state)
{
    static const char *const bad[] = {"",
                                      " ",
                                      "-e .",
                                      "--index-url=x",
                                      "./local",
                                      "a @ file:///a.whl",
                                      "git+ssh://x/y",
                                      "a-1-py3-none-any.whl",
                                      "a.tar.gz",
                                      "a b",
                                      "a\n-r x",
                                      "a; $(id)",
                                      "a`id`",
                                      "\xc3\xa9"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_int_equal(check("packages.enabled", "true", bad[i]), FAILURE_BAD_REQUEST);
}

static void lists_compare_names_as_indexes_do(void **state)
{
    assert_int_equal(check("packages.deny", "Bad_Apple", "bad.-apple[x]>=1"), FAILURE_POLICY);
    assert_int_equal(check("packages.deny", "bad-*", "BAD_pear"), FAILURE_POLICY);
    assert_int_equal(check("packages.deny", "bad", "badger"), 0);
    assert_int_equal(check("packages.allow", "scikit-*", "scikit_learn"), 0);
    assert_int_equal(check("packages.allow", "scikit-*", "scipy"), FAILURE_POLICY);
    assert_int_equal(check("packages.enabled", "false", "scipy"), FAILURE_POLICY);
}

static void paths_are_compared_by_whole_parts(void **state)
{
    assert_true(path_is_within("/data", "/data") && path_is_within("/data/a", "/data") &&
                path_is_within("/a", "/"));
    assert_false(path_is_within("/database", "/data") || path_is_within("/", "/data"));
    assert_true(path_is_plain("/a/.b/..c/..."));
    static const char *const unplain[] = {"", "/", "a", "/a/", "/a//b", "/a/./b", "/a/.."};
    for (size_t i = 0; i < COUNT_OF(unplain); i++)
        assert_false(path_is_plain(unplain[i]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_with_versions_extras_and_markers_pass),
        cmocka_unit_test(options_files_addresses_and_shell_words_do_not),
        cmocka_unit_test(lists_compare_names_as_indexes_do),
        cmocka_unit_test(paths_are_compared_by_whole_parts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
