/* A tar writer whose disk is full. The run under ASan also checks that it leaves no memory behind. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <errno.h>
#include <sys/stat.h>

#include "worker/volume/tar_entry.h"

static la_ssize_t refuse(struct archive *archive, void *context, const void *data, size_t size)
{
    return -1;
}

static void a_header_that_cannot_be_written_is_an_error(void **state)
{
    struct archive *tar = tar_writer_new();
    assert_int_equal(archive_write_open(tar, NULL, NULL, refuse, NULL), ARCHIVE_OK);
    struct archive_entry *entry = archive_entry_new();
    archive_entry_copy_pathname(entry, "folder");
    archive_entry_set_mode(entry, S_IFDIR | 0700);
    assert_int_equal(tar_write_entry(tar, entry, -1), -EIO);
    archive_entry_free(entry);
    tar_writer_free(tar);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_header_that_cannot_be_written_is_an_error)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
