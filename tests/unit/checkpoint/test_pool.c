/* Saves and restores of one folder in format 2, with no kernel and no loop. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kernelgate/clock.h"
#include "kernelgate/file.h"
#include "kernelgate/text.h"
#include "worker/checkpoint/base.h"
#include "worker/checkpoint/stamp.h"
#include "worker/store/backend.h"
#include "worker/volume/beneath.h"

enum {
    KEEP_MS = 3600000,
    FILE_COUNT = 200,
};

static char top[64];
static struct store *store;
static struct checkpoint_base base;

static void prepare(struct step *step, struct checkpoint_id id, const char *home)
{
    *step = (struct step){{store, id, &step->stop, &step->failure}, .home = text_copy(home), .pipe = -1};
}

static void run(void (*work)(struct step *step), struct checkpoint_id id)
{
    struct step step;
    prepare(&step, id, NULL);
    work(&step);
    assert_int_equal(step.failure.code, 0);
    step_free(&step);
}

/* A save that does not count is one whose worker was killed just before it could be recorded. */
static struct checkpoint_id save(bool counts)
{
    struct step step;
    prepare(&step, base.id, "home");
    base_plan_save(&base, &step, 2, KEEP_MS);
    step_save(&step);
    assert_int_equal(step.failure.code, 0);
    if (counts)
        base_learn(&base, &step);
    step_free(&step);
    return step.pool.id;
}

/* Into the folder `copy`. Gives the failure's code. */
static int restore(struct checkpoint_id id)
{
    struct step step;
    beneath_remove(AT_FDCWD, "copy");
    assert_int_equal(mkdir("copy", 0700), 0);
    prepare(&step, id, "copy");
    step_restore_files(&step);
    step_free(&step);
    return step.failure.code;
}

static void assert_copied(int number)
{
    struct buffer bytes[2] = {0};
    for (int i = 0; i < 2; i++) {
        char *path = text_format("%s/%d", i ? "copy" : "home", number);
        assert_int_equal(file_read(path, &bytes[i]), 0);
        free(path);
    }
    assert_int_equal(bytes[0].size, bytes[1].size);
    assert_memory_equal(bytes[0].data, bytes[1].data, bytes[0].size);
    buffer_free(&bytes[0]);
    buffer_free(&bytes[1]);
}

/* In place, with random bytes. */
static void write_file(int number, size_t size)
{
    char *path = text_format("home/%d", number);
    uint32_t *words = malloc(size);
    for (size_t i = 0; i < size / sizeof *words; i++)
        words[i] = (uint32_t)mrand48();
    int fd = open(path, O_WRONLY | O_CREAT, 0600);
    assert_int_equal(write(fd, words, size), size);
    close(fd);
    free(words);
    free(path);
}

static json_t *objects(void)
{
    struct step step;
    prepare(&step, base.id, NULL);
    return pool_list(&step.pool);
}

static size_t object_count(void)
{
    json_t *names = objects();
    size_t count = json_object_size(names);
    json_decref(names);
    return count;
}

static int64_t stored_bytes(void)
{
    int folder = open("store", O_PATH | O_DIRECTORY);
    int64_t bytes = beneath_measure(folder);
    close(folder);
    return bytes;
}

/* Each save leaves a small file that lasts beside a large one that does not, which is the worst for packs. */
static void test_endless_saves_with_kills_and_late_deletions_stay_whole_and_bounded(void **state)
{
    struct checkpoint_id recorded[FILE_COUNT];
    for (int i = 0; i < FILE_COUNT; i++) {
        write_file(0, 200000);
        write_file(i, 400);
        if (lrand48() % 5 == 0) {
            struct checkpoint_id killed = save(false);
            if (lrand48() % 2 == 0 || i == 0)
                run(step_abandon, killed);
        }
        recorded[i] = save(true);
        run(step_prune, recorded[i]);
        assert_in_range(stored_bytes(), 200000, 2000000);
        assert_in_range(object_count(), 2, 40);
        if (i == 0)
            continue;
        run((void (*[])(struct step *)){step_prune, step_abandon, step_delete}[lrand48() % 3],
            recorded[lrand48() % i]);
        if (i % 20 != 19)
            continue;
        assert_int_equal(restore(recorded[i]), 0);
        for (int number = 0; number <= i; number++)
            assert_copied(number);
    }
    run(step_delete, base.id);
    assert_int_equal(stored_bytes(), 0);
}

static void test_a_late_pruning_spares_the_saves_that_follow(void **state)
{
    write_file(0, 400);
    struct checkpoint_id first = save(true);
    write_file(1, 400);
    struct checkpoint_id second = save(true);
    run(step_prune, first);
    assert_int_equal(restore(second), 0);
    assert_copied(0);
    assert_copied(1);
}

static void test_rewrites_within_one_tick_are_saved(void **state)
{
    for (int i = 0; i < 30; i++) {
        write_file(0, 400);
        save(true);
        write_file(0, 400);
        assert_int_equal(restore(save(true)), 0);
        assert_copied(0);
    }
}

static void test_writes_through_a_mapping_that_outlasts_a_save_are_saved(void **state)
{
    write_file(0, 400);
    int fd = open("home/0", O_RDWR);
    char *view = mmap(NULL, 400, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    view[0]++;
    stamp_wait();
    save(true);
    view[0]++; /* The page is dirty already, so this sets no date. */
    munmap(view, 400);
    assert_int_equal(restore(save(true)), 0);
    assert_copied(0);
}

static void test_every_changed_byte_is_noticed(void **state)
{
    write_file(0, 20);
    save(true);
    json_t *names = objects();
    assert_int_equal(json_object_size(names), 2);
    for (void *at = json_object_iter(names); at; at = json_object_iter_next(names, at)) {
        char *path = text_format("store/%s/%s", base.id.group, json_object_iter_key(at)), byte;
        int fd = open(path, O_RDWR);
        for (off_t offset = 0; pread(fd, &byte, 1, offset) == 1; offset++) {
            assert_int_equal(pwrite(fd, &(char){(char)(byte ^ 1)}, 1, offset), 1);
            assert_int_equal(restore(base.id), FAILURE_CONFLICT);
            assert_int_not_equal(access("copy/0", F_OK), 0);
            assert_int_equal(pwrite(fd, &byte, 1, offset), 1);
        }
        close(fd);
        free(path);
    }
    json_decref(names);
    assert_int_equal(restore(base.id), 0);
}

static void test_a_pool_lasts_until_its_lease_ends(void **state)
{
    struct step step;
    base.id = id_new(2, 1000);
    for (int64_t left_ms = -5000; left_ms <= KEEP_MS; left_ms += KEEP_MS + 5000) {
        prepare(&step, base.id, NULL);
        store_close(store_create(store, base.id.group, "something", NULL, &step.failure));
        assert_int_equal(pool_renew(&step.pool, clock_unix_ms() + left_ms), 0);
        run(step_sweep, base.id);
        assert_int_equal(object_count(), left_ms < 0 ? 0 : 2);
    }
}

static int set_up(void **state)
{
    srand48(1);
    snprintf(top, sizeof top, "/tmp/kernelgate-pool-XXXXXX");
    if (!mkdtemp(top) || chdir(top) != 0)
        return -1;
    char *path = text_format("%s/store", top);
    store = folder_store_new(path);
    free(path);
    return mkdir("home", 0700);
}

static int tear_down(void **state)
{
    base_forget(&base);
    base = (struct checkpoint_base){0};
    store_free(store);
    return chdir("/") || beneath_remove(AT_FDCWD, top);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_endless_saves_with_kills_and_late_deletions_stay_whole_and_bounded),
        TEST(test_a_late_pruning_spares_the_saves_that_follow),
        TEST(test_rewrites_within_one_tick_are_saved),
        TEST(test_writes_through_a_mapping_that_outlasts_a_save_are_saved),
        TEST(test_every_changed_byte_is_noticed),
        TEST(test_a_pool_lasts_until_its_lease_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
