/* What `restore` reads: a manifest, files and notes. It makes nothing outside its folder, and no setuid file.
 */
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <sys/mman.h>

#include "cli/archive/interruption.h"
#include "cli/archive/unpacking.h"
#include "kernelgate/gzip.h"
#include "tests/fuzz/choice.h"
#include "tests/fuzz/scratch.h"
#include "tests/fuzz/tar_lines.h"

/* In place of the real one, whose signal handlers would keep Ctrl-C from stopping the fuzzer. */
int interruption_check(struct failure *failure)
{
    return (int)failure->code;
}

static int check_mode(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    assert(kind == FTW_NS || !(status->st_mode & S_ISUID));
    return 0;
}

static int restore(const char *data, size_t size)
{
    struct notes notes = {
        .counts = {[NOTE_FILE] = INT_MAX, [NOTE_FAULT] = INT_MAX}}; /* So none is printed. */
    struct unpacking unpacking = {memfd_create("archive", 0), "The input", &notes};
    struct failure failure = {0};
    int here = open(".", O_PATH);
    scratch_begin();
    assert(pwrite(unpacking.fd, data, size, 0) == (ssize_t)size && chdir(SCRATCH) == 0);
    int rv = unpacking_run(&unpacking, &failure);
    assert(rv == (int)failure.code && (rv == 0 || failure.message[0] != '\0'));
    assert(fchdir(here) == 0);
    nftw(SCRATCH, check_mode, 16, FTW_PHYS);
    scratch_end();
    close(here);
    close(unpacking.fd);
    buffer_free(&unpacking.backup_notes);
    return rv;
}

static void check_bytes(const char *data, size_t size)
{
    restore(data, size);
}

static void check_entries(const char *text, size_t size)
{
    struct buffer tar = {0}, packed = {0};
    tar_from_lines(&tar, text);
    gzip_append(&packed, tar.data, tar.size);
    if (restore(packed.data, packed.size) == 0)
        assert(restore(packed.data, packed.size - 1 - size % packed.size) == FAILURE_BAD_REQUEST);
    buffer_free(&tar);
    buffer_free(&packed);
}

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    static fuzz_check *const checks[] = {check_entries, check_bytes};
    return check_chosen(checks, COUNT_OF(checks), data, size);
}
