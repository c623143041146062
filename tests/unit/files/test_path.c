#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "kernelgate/aliases.h"
#include "kernelgate/memory.h"
#include "worker/files/path.h"

static void test_spellings_of_a_path(void **state)
{
    static const char *const cases[][2] = {
        {"", ""},
        {".", ""},
        {"~", ""},
        {"/home/user/", ""},
        {"a//b/./c/", "a/b/c"},
        {"a/b/../c", "a/c"},
        {"~/a", "a"},
        {"~a", "~a"},
        {"...", "..."},
        {"tmp/a", "tmp/a"},
        {"//home/user/a", "a"},
        {"/workspace", ""},
        {"/mnt//data/a/", "a"},
        {"workspace/a", "workspace/a"},
        {"/tmp", "/tmp"},
        {"/home/user/../../tmp/a", "/tmp/a"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct path path;
        struct failure failure;
        assert_int_equal(path_parse(&path, cases[i][0], ALIASES_ALL, &failure), 0);
        char *shown = path_show(&path, "");
        assert_string_equal(shown, cases[i][1]);
        free(shown);
    }
}

static void test_paths_outside_are_refused(void **state)
{
    static const char *const cases[] = {"..",    "a/../..",     "~/../x",        "/",
                                        "/home", "/home/users", "/tmpx",         "/home/user/../x",
                                        "/mnt",  "/workspaces", "/mnt/data/../x"};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct path path;
        struct failure failure;
        assert_int_equal(path_parse(&path, cases[i], ALIASES_ALL, &failure), FAILURE_BAD_REQUEST);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_spellings_of_a_path),
        cmocka_unit_test(test_paths_outside_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
