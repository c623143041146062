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
#include "worker/volume/tar_entry.h"

struct packer {
    bool is_packages;
    struct archive *archive;
    struct archive_entry_linkresolver *links;
    struct part *part;
    struct failure *failure;
    char path[PATH_MAX]; /* Of the entry being packed. */
};

static la_ssize_t on_output(struct archive *archive, void *context, const void *data, size_t size)
{
    struct packer *packer = context;
    return !packer->failure->code && part_write(packer->part, data, size) == 0 ? (la_ssize_t)size : -1;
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
    if (has_content)
        note_metadata(entry, fd);
    int rv = tar_write_entry(packer->archive, entry, has_content ? fd : -1);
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
    packer->archive = tar_writer_new();
    packer->links = archive_entry_linkresolver_new();
    archive_entry_linkresolver_set_strategy(packer->links, ARCHIVE_FORMAT_TAR);

    int rv = archive_write_open(packer->archive, packer, NULL, on_output, NULL) == ARCHIVE_OK ? 0 : -EIO;
    if (rv == 0)
        rv = beneath_walk(root, &(struct walker){.visit = visit, .thorough = true}, packer);
    if (rv == 0 && archive_write_close(packer->archive) != ARCHIVE_OK)
        rv = -EIO;
    if (rv != 0 && !failure->code)
        tree_explain(packer->path, rv, failure);
    tar_writer_free(packer->archive);
    archive_entry_linkresolver_free(packer->links);
    free(packer);
    close(root);
    return failure->code;
}
