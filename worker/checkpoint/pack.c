#include "worker/checkpoint/tar.h"
#include "worker/volume/metadata.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernelgate/memory.h"
#include "worker/checkpoint/package_links.h"
#include "worker/checkpoint/tree.h"
#include "worker/volume/beneath.h"

enum {
    HOLES_MAX = 10000
};

struct packer {
    bool is_packages;
    struct archive *archive;
    struct archive_entry_linkresolver *links;
    struct part *part;
    struct failure *failure;
    char path[PATH_MAX]; /* Of the entry being packed. */
    char bytes[PART_BLOCK_BYTES];
};

static la_ssize_t on_output(struct archive *archive, void *context, const void *data, size_t size)
{
    struct packer *packer = context;
    return !packer->failure->code && part_write(packer->part, data, size) == 0 ? (la_ssize_t)size : -1;
}

static void note_holes(struct archive_entry *entry, int fd, const struct stat *status)
{
    if (status->st_blocks * 512 >= status->st_size)
        return;
    off_t end = 0, start;
    for (int count = 1; (start = lseek(fd, end, SEEK_DATA)) >= 0 && start < status->st_size; count++) {
        end = count < HOLES_MAX ? lseek(fd, start, SEEK_HOLE) : -1;
        if (end <= start || end > status->st_size)
            end = status->st_size;
        archive_entry_sparse_add_entry(entry, start, end - start);
    }
    if (end == 0 && errno == ENXIO)
        archive_entry_sparse_add_entry(entry, status->st_size, 0);
}

/* Copies up to `end`. With no `fd` it passes over a hole, whose bytes libarchive wants but ignores. */
static int copy_range(struct packer *packer, int fd, int64_t *offset, int64_t end)
{
    while (*offset < end) {
        size_t size = end - *offset < PART_BLOCK_BYTES ? (size_t)(end - *offset) : PART_BLOCK_BYTES;
        ssize_t count = fd < 0 ? (ssize_t)size : pread(fd, packer->bytes, size, *offset);
        if (count < 0)
            return -errno;
        /* A file that shrinks meanwhile keeps the length that its header gave. */
        memset(packer->bytes + count, 0, size - count);
        if (archive_write_data(packer->archive, packer->bytes, size) < 0)
            return -EIO;
        *offset += (int64_t)size;
    }
    return 0;
}

static int copy_content(struct packer *packer, struct archive_entry *entry, int fd)
{
    int64_t offset = 0;
    if (archive_entry_sparse_reset(entry) == 0)
        return copy_range(packer, fd, &offset, archive_entry_size(entry));
    int rv = 0;
    for (la_int64_t start, length;
         rv == 0 && archive_entry_sparse_next(entry, &start, &length) == ARCHIVE_OK;) {
        if ((rv = copy_range(packer, -1, &offset, start)) == 0)
            rv = copy_range(packer, fd, &offset, start + length);
    }
    return rv ? rv : copy_range(packer, -1, &offset, archive_entry_size(entry));
}

static void note_metadata(struct archive_entry *entry, int fd)
{
    json_t *metadata = metadata_read(fd), *value;
    const char *key;
    json_object_foreach(metadata, key, value)
    {
        char name[NAME_MAX + 1];
        snprintf(name, sizeof name, METADATA_PREFIX "%s", key);
        archive_entry_xattr_add_entry(entry, name, json_string_value(value), json_string_length(value));
    }
    json_decref(metadata);
}

static int add_entry(struct packer *packer, const struct stat *status, int fd, const char *target)
{
    struct archive_entry *entry = archive_entry_new(), *spare = NULL;
    archive_entry_copy_stat(entry, status);
    archive_entry_copy_pathname(entry, packer->path);
    if (target)
        archive_entry_copy_symlink(entry, target);
    if (fd >= 0)
        archive_entry_linkify(packer->links, &entry, &spare);
    bool has_content = fd >= 0 && !archive_entry_hardlink(entry);
    if (has_content) {
        note_holes(entry, fd, status);
        note_metadata(entry, fd);
    }
    if (archive_entry_sparse_count(entry) > 0)
        archive_entry_xattr_add_entry(entry, TAR_PATH_ATTRIBUTE, packer->path, strlen(packer->path) + 1);
    int rv = archive_write_header(packer->archive, entry) < ARCHIVE_WARN ? -EIO : 0;
    if (rv == 0 && has_content)
        rv = copy_content(packer, entry, fd);
    archive_entry_free(entry);
    return rv;
}

static int add_file(struct packer *packer, const struct walk_entry *found)
{
    int fd = beneath_open_member(found->folder, found->name, 0);
    if (fd < 0)
        return fd == -ENOENT || fd == -ELOOP || fd == -ENXIO ? 0 : fd;
    struct stat status;
    int rv = fstat(fd, &status) != 0   ? -errno
             : S_ISREG(status.st_mode) ? add_entry(packer, &status, fd, NULL)
                                       : 0;
    close(fd);
    return rv;
}

static int visit(void *context, const struct walk_entry *found)
{
    struct packer *packer = context;
    memcpy(packer->path, found->path, strlen(found->path) + 1);
    if (S_ISREG(found->status.st_mode))
        return add_file(packer, found);
    if (S_ISDIR(found->status.st_mode))
        return add_entry(packer, &found->status, -1, NULL);
    char target[PATH_MAX] = "";
    if (!S_ISLNK(found->status.st_mode) ||
        readlinkat(found->folder, found->name, target, sizeof target - 1) <= 0)
        return WALK_ON;
    int rv = packer->is_packages ? package_link_disarm(target) : 0;
    return rv != 0 ? rv : add_entry(packer, &found->status, -1, target);
}

int tar_pack(const char *folder, bool is_packages, struct part *part, struct failure *failure)
{
    int root = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root < 0)
        return failure_set(failure, FAILURE_UNAVAILABLE, "The session's folder cannot be opened: %s.",
                           strerror(errno));
    struct packer *packer = memory_new(sizeof *packer);
    packer->part = part;
    packer->is_packages = is_packages;
    packer->failure = failure;
    packer->archive = archive_write_new();
    packer->links = archive_entry_linkresolver_new();
    archive_entry_linkresolver_set_strategy(packer->links, ARCHIVE_FORMAT_TAR);
    archive_write_set_format_pax(packer->archive);
    /* Names are bytes, whatever the worker's locale. */
    archive_write_set_options(packer->archive, "hdrcharset=BINARY");
    archive_write_set_bytes_per_block(packer->archive, 0);

    int rv = archive_write_open(packer->archive, packer, NULL, on_output, NULL) == ARCHIVE_OK ? 0 : -EIO;
    if (rv == 0)
        rv = beneath_walk(root, &(struct walker){.visit = visit, .thorough = true}, packer);
    if (rv == 0 && archive_write_close(packer->archive) != ARCHIVE_OK)
        rv = -EIO;
    if (rv != 0 && !failure->code)
        tree_explain(packer->path, rv, failure);
    archive_write_free(packer->archive);
    archive_entry_linkresolver_free(packer->links);
    free(packer);
    close(root);
    return failure->code;
}
