#include "worker/volume/tar_entry.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernelgate/memory.h"
#include "kernelgate/text.h"

enum {
    HOLES_MAX = 10000,
    BLOCK_BYTES = 1 << 16,
};

struct archive *tar_writer_new(void)
{
    struct archive *archive = archive_write_new();
    archive_write_set_format_pax(archive);
    /* Names are bytes, whatever the locale. */
    archive_write_set_options(archive, "hdrcharset=BINARY");
    /* By default each attribute is written twice, and a name that needs escaping then comes back as two. */
    archive_write_set_options(archive, "xattrheader=LIBARCHIVE");
    archive_write_set_bytes_per_block(archive, 0);
    return archive;
}

void tar_writer_free(struct archive *archive)
{
    /* libarchive 3.6 frees its buffer only in a close, which a free skips after a failed write. */
    archive_write_close(archive);
    archive_write_free(archive);
}

static void note_holes(struct archive_entry *entry, int fd)
{
    struct stat status;
    off_t size = archive_entry_size(entry);
    if (fstat(fd, &status) != 0 || status.st_blocks * 512 >= size)
        return;
    off_t end = 0, start;
    for (int count = 1; (start = lseek(fd, end, SEEK_DATA)) >= 0 && start < size; count++) {
        end = count < HOLES_MAX ? lseek(fd, start, SEEK_HOLE) : -1;
        if (end <= start || end > size)
            end = size;
        archive_entry_sparse_add_entry(entry, start, end - start);
    }
    if (end == 0 && errno == ENXIO)
        archive_entry_sparse_add_entry(entry, size, 0);
}

/* Copies up to `end`. With no `fd` it passes over a hole, whose bytes libarchive wants but ignores. */
static int copy_range(struct archive *archive, char *bytes, int fd, int64_t *offset, int64_t end)
{
    while (*offset < end) {
        size_t size = end - *offset < BLOCK_BYTES ? (size_t)(end - *offset) : BLOCK_BYTES;
        ssize_t count = fd < 0 ? (ssize_t)size : pread(fd, bytes, size, *offset);
        if (count < 0)
            return -errno;
        /* A file that shrinks meanwhile keeps the length that its header gave. */
        memset(bytes + count, 0, size - count);
        if (archive_write_data(archive, bytes, size) < 0)
            return -EIO;
        *offset += (int64_t)size;
    }
    return 0;
}

static int copy_content(struct archive *archive, char *bytes, struct archive_entry *entry, int fd)
{
    int64_t offset = 0;
    if (archive_entry_sparse_reset(entry) == 0)
        return copy_range(archive, bytes, fd, &offset, archive_entry_size(entry));
    int rv = 0;
    for (la_int64_t start, length;
         rv == 0 && archive_entry_sparse_next(entry, &start, &length) == ARCHIVE_OK;) {
        if ((rv = copy_range(archive, bytes, -1, &offset, start)) == 0)
            rv = copy_range(archive, bytes, fd, &offset, start + length);
    }
    return rv ? rv : copy_range(archive, bytes, -1, &offset, archive_entry_size(entry));
}

int tar_write_entry(struct archive *archive, struct archive_entry *entry, int fd)
{
    const char *path = archive_entry_pathname(entry);
    if (fd >= 0)
        note_holes(entry, fd);
    if (archive_entry_sparse_count(entry) > 0)
        archive_entry_xattr_add_entry(entry, TAR_PATH_ATTRIBUTE, path, strlen(path) + 1);
    if (archive_write_header(archive, entry) < ARCHIVE_WARN)
        return -EIO;
    if (fd < 0)
        return 0;
    char *bytes = memory_new(BLOCK_BYTES);
    int rv = copy_content(archive, bytes, entry, fd);
    free(bytes);
    return rv;
}

const char *tar_entry_path(struct archive_entry *entry)
{
    const char *name;
    const void *value;
    size_t size;
    archive_entry_xattr_reset(entry);
    while (archive_entry_xattr_next(entry, &name, &value, &size) == ARCHIVE_OK)
        if (text_equal(name, TAR_PATH_ATTRIBUTE) && memchr(value, '\0', size))
            return value;
    return archive_entry_pathname(entry);
}
