/* Where the files of an older folder end up in a home folder that has moved on. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernelgate/file.h"
#include "kernelgate/text.h"
#include "worker/volume/recover.h"
#include "worker/volume/tree.h"

static char *top;

static int set_up(void **state)
{
    top = text_copy("/tmp/kernelgate-recover-XXXXXX");
    return mkdtemp(top) ? chdir(top) | mkdir("old", 0700) | mkdir("home", 0700) : -1;
}

static int tear_down(void **state)
{
    tree_remove(top);
    free(top);
    return chdir("/");
}

static void put(const char *path, const char *text)
{
    assert_int_equal(file_replace(path, text, strlen(text), 0600), 0);
}

static void expect_file(const char *path, const char *text)
{
    struct buffer content = {0};
    assert_int_equal(file_read(path, &content), 0);
    assert_string_equal(content.data, text);
    buffer_free(&content);
}

static void expect_recovered(const char *names)
{
    struct recovered result = {0};
    assert_int_equal(recover_files("old", "home", &result), 0);
    assert_string_equal(result.count ? result.names.data : "", names);
    buffer_free(&result.names);
}

static void only_what_differs_is_recovered(void **state)
{
    put("old/same", "text");
    put("home/same", "text");
    assert_int_equal(mkdir("old/d", 0700) | mkdir("home/d", 0700), 0);
    assert_int_equal(symlink("same", "old/link") | symlink("same", "home/link"), 0);
    expect_recovered("");
    assert_int_equal(access("home/recovered", F_OK), -1);

    put("old/d/file", "abc");
    put("home/d/file", "abd");
    expect_recovered("recovered/d/file");
    expect_file("home/d/file", "abd");
    expect_file("home/recovered/d/file", "abc");
}

static void nothing_is_replaced_and_nothing_is_doubled(void **state)
{
    put("old/file", "first");
    expect_recovered("recovered/file");
    put("old/file", "second");
    expect_recovered("recovered-2/file");
    put("old/file", "second");
    expect_recovered("recovered-2/file");
    expect_file("home/recovered/file", "first");
    assert_int_equal(access("home/recovered-3", F_OK), -1);
}

static void a_link_called_recovered_leads_nothing_out(void **state)
{
    assert_int_equal(mkdir("outside", 0700) | symlink("../outside", "home/recovered"), 0);
    put("home/recovered-2", "a file in the way");
    put("old/file", "text");
    expect_recovered("recovered-3/file");
    assert_true(tree_is_empty("./outside"));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(only_what_differs_is_recovered),
        TEST(nothing_is_replaced_and_nothing_is_doubled),
        TEST(a_link_called_recovered_leads_nothing_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
