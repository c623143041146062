#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "kernelgate/file.h"
#include "kernelgate/text.h"
#include "worker/checkpoint/part.h"
#include "worker/store/backend.h"

static char folder[] = "/tmp/kernelgate-part-XXXXXX";
static const struct checkpoint_id id = {1, "group"};
static struct store *store;
static struct failure failure;
static char content[2 * PART_BLOCK_BYTES + 1];

static int write_part(const char *name, size_t size)
{
    struct part *part = part_create(store, &id, name, NULL, &failure);
    assert_non_null(part);
    int rv = part_write(part, content, size);
    rv = rv ? rv : part_finish(part);
    part_close(part);
    return rv;
}

/* The part's size, or -1. Whatever it gives before failing must be right. */
static ssize_t read_part(const char *name)
{
    struct part *part = part_open(store, &id, name, NULL, &failure);
    const void *data;
    ssize_t size = -1, total = 0;
    while (part && (size = part_read(part, &data)) > 0) {
        assert_memory_equal(data, content + total, size);
        total += size;
    }
    part_close(part);
    return size < 0 ? -1 : total;
}

static void assert_refused(const char *name, const struct buffer *bytes, size_t size)
{
    char *path = text_format("%s/group/%s", folder, name);
    FILE *file = fopen(path, "w");
    assert_int_equal(fwrite(bytes->data, 1, size, file), size);
    fclose(file);
    free(path);
    assert_int_equal(read_part(name), -1);
    assert_int_equal(failure.code, FAILURE_CONFLICT);
}

static void test_sizes_around_a_block(void **state)
{
    const size_t sizes[] = {0, 1, PART_BLOCK_BYTES, sizeof content};
    for (size_t i = 0; i < 4; i++) {
        assert_int_equal(write_part("files", sizes[i]), 0);
        assert_int_equal(read_part("files"), sizes[i]);
    }
}

static void test_every_changed_byte_and_every_cut_is_noticed(void **state)
{
    struct buffer bytes = {0};
    char *path = text_format("%s/group/files", folder);
    assert_int_equal(write_part("files", 20), 0);
    assert_int_equal(file_read(path, &bytes), 0);
    assert_refused("packages", &bytes, bytes.size);
    for (size_t at = 0; at < bytes.size; at++) {
        assert_refused("files", &bytes, at);
        bytes.data[at] ^= 1;
        assert_refused("files", &bytes, bytes.size);
        bytes.data[at] ^= 1;
    }
    buffer_free(&bytes);
    free(path);
}

static void test_a_disk_that_fills_fails_the_write(void **state)
{
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){PART_BLOCK_BYTES + 100, before.rlim_max});
    int rv = write_part("files", sizeof content);
    setrlimit(RLIMIT_FSIZE, &before);
    assert_int_equal(rv, FAILURE_UNAVAILABLE);
    assert_int_equal(read_part("files"), -1);
}

static int set_up(void **state)
{
    for (size_t i = 0; i < sizeof content; i++)
        content[i] = (char)(i % 251);
    store = mkdtemp(folder) ? folder_store_new(folder) : NULL;
    return store ? 0 : -1;
}

static int tear_down(void **state)
{
    store_delete(store, "group", NULL, &failure);
    store_free(store);
    return rmdir(folder);
}

static void test_an_id_has_one_spelling(void **state)
{
    struct checkpoint_id read;
    assert_true(id_from_text(&read, 2, "pieces-01800000000-0123456789abcdef0123-00000001deadbeef"));
    assert_false(id_from_text(&read, 2, "pieces-01800000000-0123456789abcdef0123/00000001deadbeef"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_sizes_around_a_block),
        cmocka_unit_test(test_every_changed_byte_and_every_cut_is_noticed),
        cmocka_unit_test(test_an_id_has_one_spelling),
        cmocka_unit_test(test_a_disk_that_fills_fails_the_write),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
