/* Snapshots of a folder: what they share, what a restore brings back, and their budget. */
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
#include "worker/volume/layers.h"
#include "worker/volume/shelf.h"
#include "worker/volume/snapshot.h"
#include "worker/volume/tree.h"

static uv_loop_t loop;
static struct volume_roots roots;
static struct volume *volume;
static char *top;
static struct failure last_failure;

static int set_up(void **state)
{
    top = text_copy("/tmp/kernelgate-snapshots-XXXXXX");
    if (!mkdtemp(top) || uv_loop_init(&loop) != 0)
        return -1;
    roots = (struct volume_roots){text_format("%s/homes", top), text_format("%s/packages", top),
                                  text_format("%s/shelf", top)};
    folder_make(roots.homes, 0700);
    folder_make(roots.packages, 0700);
    folder_make(roots.shelf, 0700);
    volume = volume_open(&loop, &roots);
    volume_allow_snapshots(volume, 100000);
    return chdir(volume_home(volume));
}

/* Fails if anything was left behind. */
static int tear_down(void **state)
{
    volume_release(volume);
    uv_run(&loop, UV_RUN_DEFAULT);
    int result = chdir("/") | rmdir(roots.homes) | rmdir(roots.packages) | rmdir(roots.shelf) | rmdir(top);
    free((char *)roots.homes);
    free((char *)roots.packages);
    free((char *)roots.shelf);
    free(top);
    return result | uv_loop_close(&loop);
}

static void put(const char *path, const char *text)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644);
    assert_int_equal(file_write_descriptor(fd, text, strlen(text)), 0);
    close(fd);
}

static void assert_holds(const char *path, const char *text)
{
    struct buffer content = {0};
    assert_int_equal(file_read(path, &content), 0);
    assert_string_equal(content.data, text);
    buffer_free(&content);
}

static struct stat status_in(const char *folder, const char *name)
{
    struct stat status;
    char *path = text_format("%s/%s", folder, name);
    assert_int_equal(lstat(path, &status), 0);
    free(path);
    return status;
}

static void on_taken(void *result, struct snapshot *snapshot, const struct failure *failure)
{
    *(struct snapshot **)result = snapshot ? snapshot_hold(snapshot) : NULL;
    last_failure = failure ? *failure : (struct failure){0};
}

static struct snapshot *take(void)
{
    struct snapshot *snapshot = NULL;
    snapshot_take(volume, on_taken, &snapshot);
    uv_run(&loop, UV_RUN_DEFAULT);
    return snapshot;
}

static void on_restored(void *count, json_t *skipped)
{
    *(size_t *)count = json_array_size(skipped);
}

static void restore(struct snapshot *snapshot, json_t *left_alone)
{
    size_t skipped = SIZE_MAX;
    snapshot_restore(snapshot, volume, left_alone, on_restored, &skipped);
    json_decref(left_alone);
    uv_run(&loop, UV_RUN_DEFAULT);
    assert_int_equal(skipped, 0);
}

static void shares_what_did_not_change(void **state)
{
    put("same", "same");
    put("changed", "one");
    struct snapshot *first = take(), *again = take();
    assert_ptr_equal(first, again);

    /* The same size and the same time: only the bytes tell. */
    struct stat before = status_in(".", "changed");
    put("changed", "two");
    utimensat(AT_FDCWD, "changed", (struct timespec[]){before.st_atim, before.st_mtim}, 0);
    struct snapshot *second = take();
    const char *older = snapshot_folder(first), *newer = snapshot_folder(second);
    assert_int_equal(status_in(older, "same").st_ino, status_in(newer, "same").st_ino);
    assert_int_not_equal(status_in(older, "changed").st_ino, status_in(newer, "changed").st_ino);
    restore(first, NULL);
    assert_holds("changed", "one");
    restore(second, NULL);
    assert_holds("changed", "two");
    snapshot_release(first);
    snapshot_release(again);
    snapshot_release(second);
}

static void restores_every_kind_of_change(void **state)
{
    mkdir("folder", 0750);
    put("folder/deep", "deep");
    put("open", "before");
    put("\xff", "no UTF-8");
    put("one", "linked");
    assert_int_equal(link("one", "other") | symlink("open", "link"), 0);
    struct snapshot *snapshot = take();

    int held = open("open", O_RDONLY);
    put("open", "afterwards");
    put("new", "new");
    mkdir("mounted", 0700);
    put("mounted/theirs", "theirs");
    assert_int_equal(unlink("folder/deep") | rmdir("folder") | symlink(top, "folder"), 0);
    assert_int_equal(unlink("link") | unlink("\xff") | unlink("other") | chmod("one", 0), 0);
    restore(snapshot, json_pack("[s]", "mounted"));

    char text[16] = "";
    assert_int_equal(read(held, text, sizeof text - 1), 6);
    assert_string_equal(text, "before");
    close(held);
    assert_holds("folder/deep", "deep");
    assert_holds("link", "before");
    assert_holds("\xff", "no UTF-8");
    assert_holds("mounted/theirs", "theirs");
    assert_int_equal(status_in(".", "folder").st_mode, S_IFDIR | 0750);
    assert_int_equal(status_in(".", "one").st_mode, status_in(".", "open").st_mode);
    assert_int_equal(status_in(".", "one").st_ino, status_in(".", "other").st_ino);
    assert_int_equal(access("new", F_OK), -1);
    snapshot_release(snapshot);
}

static void put_large(char letter)
{
    char text[40000] = {0};
    memset(text, letter, sizeof text - 1);
    put("large", text);
}

static void keeps_to_the_budget(void **state)
{
    put_large('a');
    struct snapshot *first = take();
    put_large('b');
    struct snapshot *second = take();
    put_large('c');
    assert_null(take());
    assert_int_equal(last_failure.code, FAILURE_TOO_LARGE);
    snapshot_release(first);
    struct snapshot *third = take();
    assert_non_null(third);
    snapshot_release(second);
    snapshot_release(third);
}

static void a_cancelled_job_leaves_nothing(void **state)
{
    put("file", "text");
    struct snapshot *never = NULL;
    snapshot_cancel(snapshot_take(volume, on_taken, &never));
    uv_run(&loop, UV_RUN_DEFAULT);
    assert_null(never);
    assert_true(tree_is_empty(roots.shelf));
}

/* As an overlay leaves them: a changed file, a deleted one, and the rest only in the snapshot. */
static void merges_layers_that_cannot_be_mounted(void **state)
{
    char *base = text_format("%s/0123", roots.shelf), *files = text_format("%s/files", base);
    put("changed", "own");
    assert_int_equal(mknod("deleted", S_IFCHR, 0), 0);
    assert_int_equal(shelf_make(base) | shelf_hold(base, "../home-base") | chdir(files), 0);
    put("changed", "base");
    put("deleted", "base");
    mkdir("folder", 0700);
    put("folder/shared", "base");
    shelf_tidy(roots.shelf);

    assert_int_equal(chdir(volume_home(volume)), 0);
    layers_reopen(volume);
    assert_false(volume_is_incomplete(volume));
    assert_holds("changed", "own");
    assert_holds("folder/shared", "base");
    assert_int_equal(access("deleted", F_OK), -1);
    assert_true(tree_is_empty(roots.shelf));
    free(base);
    free(files);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(shares_what_did_not_change, set_up, tear_down),
        cmocka_unit_test_setup_teardown(restores_every_kind_of_change, set_up, tear_down),
        cmocka_unit_test_setup_teardown(keeps_to_the_budget, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_cancelled_job_leaves_nothing, set_up, tear_down),
        cmocka_unit_test_setup_teardown(merges_layers_that_cannot_be_mounted, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
