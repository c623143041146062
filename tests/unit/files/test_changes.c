#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "kernelgate/json.h"
#include "kernelgate/text.h"
#include "worker/files/changes.h"
#include "worker/volume/beneath.h"

static char *path;
static int home;
static uv_loop_t loop;
static struct changes *changes;

static void append_to(const char *name)
{
    int fd = openat(home, name, O_WRONLY | O_CREAT | O_APPEND, 0600);
    assert_int_equal(write(fd, "x", 1), 1);
    close(fd);
}

static void on_found(void *result, json_t *paths)
{
    *(json_t **)result = json_incref(paths);
}

/* Ends a cell and begins the next. True if it took a walk in the pool. */
static bool end_cell(const char *only_path)
{
    json_t *later = NULL, *at_once = changes_collect(changes, on_found, &later);
    uv_run(&loop, UV_RUN_DEFAULT);
    json_t *paths = at_once ? at_once : later;
    assert_true(json_is_array(paths));
    assert_int_equal(json_array_size(paths), only_path != NULL);
    assert_true(!only_path || json_array_has_text(paths, only_path));
    json_decref(paths);
    changes_begin(changes);
    return !at_once;
}

static int set_up(void **state)
{
    path = mkdtemp(text_copy("/tmp/kernelgate-changes-XXXXXX"));
    home = open(path, O_PATH | O_DIRECTORY);
    close(beneath_make_folder(home, "many/deep"));
    for (int i = 0; i < 600; i++) {
        char name[32];
        snprintf(name, sizeof name, "many/%d", i);
        append_to(name);
    }
    uv_loop_init(&loop);
    changes = changes_new(&loop, path, 0);
    changes_begin(changes);
    json_t *first = NULL;
    changes_collect(changes, on_found, &first);
    uv_run(&loop, UV_RUN_DEFAULT);
    json_decref(first);
    changes_begin(changes);
    return 0;
}

static int tear_down(void **state)
{
    changes_free(changes);
    uv_run(&loop, UV_RUN_DEFAULT);
    close(home);
    int rv = beneath_remove(AT_FDCWD, path);
    free(path);
    return rv || uv_loop_close(&loop);
}

static void a_large_folder_is_walked_only_after_a_write(void **state)
{
    static const char *const names[] = {"top", "many/7", "many/7", "many/deep/new"};
    end_cell(NULL);
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        assert_false(end_cell(NULL));
        append_to(names[i]);
        assert_true(end_cell(names[i]));
    }
}

static void folders_that_are_made_or_moved_in_later_are_watched_too(void **state)
{
    end_cell(NULL);
    close(beneath_make_folder(home, "made/below"));
    close(beneath_make_folder(home, ".hidden/moved"));
    end_cell(NULL);
    append_to("made/below/a");
    end_cell("made/below/a");
    assert_int_equal(renameat(home, ".hidden/moved", home, "many/moved"), 0);
    end_cell(NULL);
    append_to("many/moved/b");
    end_cell("many/moved/b");
}

static void a_busy_session_misses_nothing_as_its_folder_shrinks_and_grows(void **state)
{
    assert_int_equal(beneath_remove(home, "many"), 0);
    for (int i = 0; i < 100; i++) {
        char name[32];
        snprintf(name, sizeof name, "%d", i);
        end_cell(NULL);
        append_to(name);
        end_cell(name);
    }
}

static void too_many_folders_to_watch_are_still_walked(void **state)
{
    for (int i = 0; i < 4200; i++) {
        char name[32];
        snprintf(name, sizeof name, "many/deep/%d", i);
        assert_int_equal(mkdirat(home, name, 0700), 0);
    }
    end_cell(NULL);
    assert_true(end_cell(NULL));
    append_to("many/deep/4199/a");
    end_cell("many/deep/4199/a");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_large_folder_is_walked_only_after_a_write, set_up, tear_down),
        cmocka_unit_test_setup_teardown(folders_that_are_made_or_moved_in_later_are_watched_too, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_busy_session_misses_nothing_as_its_folder_shrinks_and_grows, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(too_many_folders_to_watch_are_still_walked, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
