#include "cli/archive/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "cli/archive/interruption.h"
#include "kernelgate/crypto.h"
#include "kernelgate/disk.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/volume/tar_entry.h"

enum {
    BUFFER_BYTES = 1 << 18
};

static int fail(struct output *output, int error)
{
    if (output->failure->code)
        return output->failure->code;
    const char *name = output->path ? output->path : "standard output";
    if (error == ENOSPC || error == EDQUOT)
        return failure_set(output->failure, FAILURE_TOO_LARGE,
                           "The disk is too full for %s: make room, or name a file on another disk.", name);
    return failure_set(output->failure, FAILURE_UNAVAILABLE, "Cannot write %s: %s.", name, strerror(error));
}

static la_ssize_t on_output(struct archive *tar, void *context, const void *data, size_t size)
{
    struct output *output = context;
    /* After a failure it gets no end, so what went to standard output cannot pass for whole. */
    if (interruption_check(output->failure) != 0)
        return -1;
    /* The running service may share this disk, and must keep its margin. */
    if ((size == 0 || gzwrite(output->gzip, data, size) > 0) &&
        (!output->path || disk_admits(output->fd, BUFFER_BYTES, gzoffset(output->gzip))))
        return (la_ssize_t)size;
    fail(output, errno);
    return -1;
}

/* To free(). */
static char *draft_name(const struct output *output)
{
    char random[13];
    crypto_random_hex(random, sizeof random);
    return text_format("%s/kernelgate-backup-%s.partial", output->folder, random);
}

/* Nameless if it can be, so that not even a kill leaves it behind. Otherwise it sets `*name`. */
static int open_draft(const struct output *output, char **name)
{
    int fd = open(output->folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (fd >= 0 || (errno != EOPNOTSUPP && errno != EISDIR))
        return fd;
    *name = draft_name(output);
    return open(*name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

static int open_file(struct output *output)
{
    const char *path = output->path, *slash = strrchr(path, '/');
    output->folder = slash ? memory_copy(path, slash == path ? 1 : slash - path) : text_copy(".");
    if (!*path || (lstat(path, &output->replaced) == 0 && !S_ISREG(output->replaced.st_mode)))
        return failure_set(output->failure, FAILURE_BAD_REQUEST,
                           "`%s` is not a plain file: name one to write, or - for standard output.", path);
    output->fd = open_draft(output, &output->draft_path);
    return output->fd < 0 ? fail(output, errno) : 0;
}

static int open_standard_output(struct output *output)
{
    const char *temporary = getenv("TMPDIR");
    output->folder = text_copy(temporary && *temporary ? temporary : "/tmp");
    if (isatty(STDOUT_FILENO))
        return failure_set(output->failure, FAILURE_BAD_REQUEST,
                           "Standard output is a terminal: name a file, or pipe it to a program.");
    output->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    return output->fd < 0 ? fail(output, errno) : 0;
}

int output_open(struct output *output, const char *path, struct failure *failure)
{
    *output = (struct output){text_equal(path, "-") ? NULL : path, failure, .fd = -1};
    if ((output->path ? open_file(output) : open_standard_output(output)) != 0)
        return failure->code;
    fstat(output->fd, &output->own);
    if (!(output->gzip = gzdopen(fcntl(output->fd, F_DUPFD_CLOEXEC, 0), "wb1")))
        return fail(output, errno);
    gzbuffer(output->gzip, BUFFER_BYTES);
    output->tar = tar_writer_new();
    return archive_write_open(output->tar, output, NULL, on_output, NULL) == ARCHIVE_OK ? 0
                                                                                        : fail(output, EIO);
}

void output_add_text(struct output *output, const char *name, const char *text)
{
    struct archive_entry *entry = archive_entry_new();
    archive_entry_copy_pathname(entry, name);
    archive_entry_set_mode(entry, S_IFREG | 0600);
    archive_entry_set_mtime(entry, time(NULL), 0);
    archive_entry_set_size(entry, (la_int64_t)strlen(text));
    if (tar_write_entry(output->tar, entry, -1) != 0 ||
        archive_write_data(output->tar, text, strlen(text)) < 0)
        fail(output, EIO);
    archive_entry_free(entry);
}

static bool is_same_file(const struct stat *left, const struct stat *right)
{
    return left->st_ino == right->st_ino && left->st_dev == right->st_dev;
}

bool output_is(const struct output *output, const struct stat *status)
{
    return is_same_file(status, &output->own) || is_same_file(status, &output->replaced);
}

int output_make_scratch(struct output *output)
{
    char *name = NULL;
    int fd = open_draft(output, &name);
    if (fd < 0)
        failure_set(output->failure, FAILURE_UNAVAILABLE, "Cannot make a temporary file in %s: %s.",
                    output->folder, strerror(errno));
    else if (name)
        unlink(name);
    free(name);
    return fd;
}

/* Linux cannot link over a file that exists, so a nameless file gets a name of its own first. */
static int give_name(struct output *output)
{
    if (!output->draft_path) {
        char link[32];
        snprintf(link, sizeof link, "/proc/self/fd/%d", output->fd);
        output->draft_path = draft_name(output);
        if (linkat(AT_FDCWD, link, AT_FDCWD, output->draft_path, AT_SYMLINK_FOLLOW) != 0)
            return fail(output, errno);
    }
    if (rename(output->draft_path, output->path) != 0)
        return fail(output, errno);
    int folder = open(output->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0) {
        fsync(folder);
        close(folder);
    }
    return 0;
}

int output_commit(struct output *output)
{
    if (output->failure->code || archive_write_close(output->tar) != ARCHIVE_OK)
        return fail(output, EIO);
    int closed = gzclose(output->gzip);
    output->gzip = NULL;
    if (closed != Z_OK || (output->path && fsync(output->fd) != 0))
        return fail(output, errno);
    output->bytes = lseek(output->fd, 0, SEEK_CUR);
    return output->path ? give_name(output) : 0;
}

void output_close(struct output *output)
{
    if (output->tar)
        tar_writer_free(output->tar);
    if (output->gzip)
        gzclose(output->gzip);
    if (output->fd >= 0)
        close(output->fd);
    if (output->draft_path)
        unlink(output->draft_path);
    free(output->draft_path);
    free(output->folder);
}
