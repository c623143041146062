#include "worker/checkpoint/content.h"

#include <errno.h>
#include <sys/param.h>
#include <unistd.h>

#include "worker/checkpoint/stamp.h"

enum {
    READS_MAX = 3
};

static struct extent *extents_of(const struct content *content, size_t *count)
{
    *count = content->extents.size / sizeof(struct extent);
    return (struct extent *)content->extents.data;
}

/* Whether the file has that piece in that place now. If so, it is in `content->bytes`. */
static bool read_again(struct content *content, const struct writer *writer, int fd,
                       const struct extent *extent)
{
    if (pread(fd, content->bytes, extent->piece.size, extent->offset) != (ssize_t)extent->piece.size)
        return false;
    struct digest digest = digest_of(content->bytes, extent->piece.size, writer->seed);
    return digest_equal(&digest, &extent->piece.digest);
}

/* For a file that has not changed. It reads only the pieces that reuse.h withheld, which are mostly none. */
static bool reuse_extents(struct content *content, struct writer *writer, const struct walk_entry *file)
{
    size_t count;
    struct extent *extents = extents_of(content, &count);
    int fd = -1;
    bool whole = true;
    for (size_t i = 0; i < count && whole; i++) {
        struct piece *piece = &extents[i].piece;
        const struct piece *stored = map_find(&writer->usable, &piece->digest);
        if (stored) {
            *piece = *stored;
            continue;
        }
        if (fd < 0)
            fd = beneath_open_member(file->folder, file->name, 0);
        whole = fd >= 0 && read_again(content, writer, fd, &extents[i]) &&
                writer_put(writer, content->bytes, piece->size, piece) == 0;
    }
    if (fd >= 0)
        close(fd);
    return whole;
}

/* Pieces end at multiples of their size, so that a change in one place, or an append, leaves the rest alone.
 */
static int read_extents(struct content *content, struct writer *writer, int fd)
{
    off_t size = content->status.st_size, data_end = content->status.st_blocks * 512 < size ? 0 : size;
    buffer_truncate(&content->extents, 0);
    for (off_t offset = 0; offset < size;) {
        if (offset >= data_end) {
            if ((offset = lseek(fd, offset, SEEK_DATA)) < 0 || offset >= size)
                return offset >= 0 || errno == ENXIO ? 0 : -errno;
            data_end = lseek(fd, offset, SEEK_HOLE);
            data_end = data_end > offset ? MIN(data_end, size) : size;
        }
        ssize_t count = pread(fd, content->bytes,
                              MIN(data_end - offset, PIECE_MAX_BYTES - offset % PIECE_MAX_BYTES), offset);
        if (count < 0)
            return -errno;
        if (count == 0) {
            content->status.st_size = offset;
            break;
        }
        struct extent extent = {offset};
        if (writer_put(writer, content->bytes, count, &extent.piece) != 0)
            return -EIO;
        buffer_append(&content->extents, &extent, sizeof extent);
        offset += count;
    }
    return 0;
}

/* If two readings agree, the file began with those bytes in between. It may have grown, as a log does. */
static bool reads_the_same(struct content *content, const struct writer *writer, int fd)
{
    size_t count;
    const struct extent *extents = extents_of(content, &count);
    for (size_t i = 0; i < count; i++) {
        if (*writer->pool->stop || !read_again(content, writer, fd, &extents[i]))
            return false;
    }
    struct stat now;
    return fstat(fd, &now) == 0 && now.st_size >= content->status.st_size;
}

static int read_once(struct content *content, struct writer *writer, int fd)
{
    bool sound;
    int rv = stamp_take(fd, &content->status, &sound);
    if (rv != 0 || !S_ISREG(content->status.st_mode))
        return rv ? rv : -ENOENT;
    struct stat after;
    struct digest stamp = stamp_of(&content->status);
    if ((rv = read_extents(content, writer, fd)) != 0 || fstat(fd, &after) != 0)
        return rv ? rv : -errno;
    struct digest stamp_after = stamp_of(&after);
    bool untouched = sound && digest_equal(&stamp, &stamp_after);
    if (untouched)
        inventory_add_file(writer->inventory, &stamp, &content->extents);
    content->settled = untouched || reads_the_same(content, writer, fd);
    return 0;
}

int content_save(struct content *content, struct writer *writer, const struct walk_entry *file)
{
    struct digest stamp = stamp_of(&file->status);
    content->status = file->status;
    content->settled = true;
    buffer_truncate(&content->extents, 0);
    if (file->status.st_size == 0 || (inventory_find_file(writer->previous, &stamp, &content->extents) &&
                                      reuse_extents(content, writer, file))) {
        inventory_add_file(writer->inventory, &stamp, &content->extents);
        return 0;
    }
    if (writer->pool->failure->code)
        return -EIO;

    int fd = beneath_open_member(file->folder, file->name, 0);
    if (fd < 0)
        return fd == -ELOOP || fd == -ENXIO ? -ENOENT : fd;
    int rv, reads = 0;
    do
        rv = read_once(content, writer, fd);
    while (rv == 0 && !content->settled && ++reads < READS_MAX);
    close(fd);
    return rv;
}
