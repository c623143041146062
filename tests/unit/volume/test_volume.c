/* Who keeps a volume's folders alive, and what they are found to hold. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernelgate/file.h"
#include "kernelgate/text.h"
#include "worker/volume/beneath.h"
#include "worker/volume/volume.h"

static uv_loop_t loop;
static char *homes, *packages;

static int set_up(void **state)
{
    homes = text_copy("/tmp/kernelgate-homes-XXXXXX");
    packages = text_copy("/tmp/kernelgate-packages-XXXXXX");
    return mkdtemp(homes) && mkdtemp(packages) ? uv_loop_init(&loop) : -1;
}

/* Fails if a test's volumes left anything behind. */
static int tear_down(void **state)
{
    uv_run(&loop, UV_RUN_DEFAULT);
    int result = rmdir(homes) | rmdir(packages) | uv_loop_close(&loop);
    free(homes);
    free(packages);
    return result;
}

static struct volume *open_volume(void)
{
    struct volume *volume = volume_open(&loop, &(struct volume_roots){homes, packages});
    assert_non_null(volume);
    return volume;
}

/* Bytes that a compressing file system cannot shrink. */
static void write_file(const char *folder, size_t size)
{
    char *path = text_format("%s/data", folder), *data = malloc(size);
    assert_int_equal(uv_random(NULL, NULL, data, size, 0, NULL), 0);
    assert_int_equal(file_replace(path, data, size, 0600), 0);
    free(data);
    free(path);
}

static void the_files_last_until_the_last_holder_lets_go(void **state)
{
    struct volume *volume = open_volume();
    char *file = text_format("%s/data", volume_home(volume));
    write_file(volume_home(volume), 10);
    volume_hold(volume);
    volume_release(volume);
    uv_run(&loop, UV_RUN_DEFAULT);
    assert_int_equal(access(file, F_OK), 0);
    volume_release(volume);
    uv_run(&loop, UV_RUN_DEFAULT);
    assert_int_equal(access(file, F_OK), -1);
    free(file);
}

static void each_volume_counts_its_own_home_and_packages(void **state)
{
    struct volume *volume = open_volume(), *other = open_volume();
    write_file(volume_home(volume), 1000000);
    write_file(volume_packages(volume), 2000000);
    assert_in_range(volume_measure(volume), 3000000, 3200000);
    assert_in_range(volume_measure(other), 0, 100000);
    volume_release(volume);
    volume_release(other);
}

static void folders_too_deep_to_measure_are_still_removed(void **state)
{
    struct volume *volume = open_volume();
    int folder = open(volume_home(volume), O_RDONLY);
    for (int depth = 0; depth < 3 * BENEATH_MAX_DEPTH; depth++) {
        assert_int_equal(mkdirat(folder, "d", 0700), 0);
        int inner = openat(folder, "d", O_RDONLY);
        close(folder);
        folder = inner;
    }
    close(folder);
    assert_int_equal(volume_measure(volume), -1);
    assert_int_equal(chmod(volume_home(volume), 0), 0);
    volume_release(volume);
}

static void a_volume_that_is_half_made_leaves_nothing(void **state)
{
    char *missing = text_format("%s/missing", packages);
    assert_null(volume_open(&loop, &(struct volume_roots){homes, missing}));
    assert_int_equal(errno, ENOENT);
    free(missing);
}

static void an_outside_home_is_neither_measured_nor_removed(void **state)
{
    char outside[] = "/tmp/kernelgate-outside-XXXXXX";
    assert_non_null(mkdtemp(outside));
    write_file(outside, 1000000);
    struct volume *volume = volume_open_outside(&loop, &(struct volume_roots){homes, packages}, outside);
    assert_string_equal(volume_home(volume), outside);
    assert_in_range(volume_measure(volume), 0, 100000);
    volume_release(volume);
    uv_run(&loop, UV_RUN_DEFAULT);
    char *file = text_format("%s/data", outside);
    assert_int_equal(unlink(file) | rmdir(outside), 0);
    free(file);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_files_last_until_the_last_holder_lets_go),
        TEST(each_volume_counts_its_own_home_and_packages),
        TEST(folders_too_deep_to_measure_are_still_removed),
        TEST(an_outside_home_is_neither_measured_nor_removed),
        TEST(a_volume_that_is_half_made_leaves_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
