#include "worker/checkpoint/tar.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernelgate/buffer.h"
#include "kernelgate/text.h"
#include "worker/files/path.h"
#include "worker/volume/beneath.h"

struct folder_note {
    char *path;
    mode_t mode;
    struct timespec times[2];
};

struct unpacker {
    struct archive *archive;
    int root;
    struct buffer folders; /* Their modes and times, which are set last: adding a file changes the time, and
                              the mode may forbid it. */
};

static la_ssize_t on_input(struct archive *archive, void *context, const void **data)
{
    return part_read(context, data);
}

static int write_content(struct archive *archive, int fd)
{
    const void *data;
    size_t size;
    la_int64_t offset;
    int result;
    while ((result = archive_read_data_block(archive, &data, &size, &offset)) == ARCHIVE_OK) {
        for (size_t done = 0; done < size;) {
            ssize_t count = pwrite(fd, (const char *)data + done, size - done, offset + (off_t)done);
            if (count < 0)
                return -errno;
            done += count;
        }
    }
    return result == ARCHIVE_EOF ? 0 : -EBADMSG;
}

static int make_file(struct unpacker *unpacker, struct archive_entry *entry, int parent, const char *name,
                     const struct timespec times[2])
{
    int fd = openat(parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;
    int rv = write_content(unpacker->archive, fd);
    if (rv == 0 && (ftruncate(fd, archive_entry_size(entry)) != 0 ||
                    fchmod(fd, archive_entry_perm(entry) & 0777) != 0 || futimens(fd, times) != 0))
        rv = -errno;
    close(fd);
    if (rv != 0)
        unlinkat(parent, name, 0);
    return rv;
}

static int make_hard_link(const struct unpacker *unpacker, const char *source, int parent, const char *name)
{
    int from = beneath_open_parent(unpacker->root, source, false);
    if (from < 0)
        return from;
    int rv = linkat(from, path_name(source), parent, name, 0) == 0 ? 0 : -errno;
    close(from);
    return rv;
}

static int make_entry(struct unpacker *unpacker, struct archive_entry *entry, const char *path)
{
    struct timespec modified = {archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)};
    struct folder_note note = {NULL, archive_entry_perm(entry) & 0777, {modified, modified}};
    if (archive_entry_filetype(entry) == AE_IFDIR) {
        int folder = beneath_make_folder(unpacker->root, path);
        if (folder < 0)
            return folder;
        close(folder);
        note.path = text_copy(path);
        buffer_append(&unpacker->folders, &note, sizeof note);
        return 0;
    }

    int parent = beneath_open_parent(unpacker->root, path, true);
    if (parent < 0)
        return parent;
    const char *name = path_name(path), *source = archive_entry_hardlink(entry),
               *target = archive_entry_symlink(entry);
    /* Unlink first: an existing file may be a link into the package cache, which writing to it would change.
     */
    unlinkat(parent, name, 0);
    int rv;
    if (source)
        rv = make_hard_link(unpacker, source, parent, name);
    else if (target)
        rv = symlinkat(target, parent, name) == 0 &&
                     utimensat(parent, name, note.times, AT_SYMLINK_NOFOLLOW) == 0
                 ? 0
                 : -errno;
    else
        rv = make_file(unpacker, entry, parent, name, note.times);
    close(parent);
    return rv;
}

static void finish_folders(struct unpacker *unpacker)
{
    struct folder_note *notes = (struct folder_note *)unpacker->folders.data;
    for (size_t i = unpacker->folders.size / sizeof *notes; i-- > 0;) {
        int folder = beneath_open(unpacker->root, notes[i].path, O_RDONLY | O_DIRECTORY);
        if (folder >= 0) {
            futimens(folder, notes[i].times);
            fchmod(folder, notes[i].mode);
            close(folder);
        }
        free(notes[i].path);
    }
    buffer_free(&unpacker->folders);
}

static const char *path_of(struct archive_entry *entry)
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

static int make_entries(struct unpacker *unpacker)
{
    struct archive_entry *entry;
    int result, rv = 0;
    while (rv == 0 && (result = archive_read_next_header(unpacker->archive, &entry)) != ARCHIVE_EOF) {
        const char *path = result == ARCHIVE_OK || result == ARCHIVE_WARN ? path_of(entry) : NULL;
        rv = path ? make_entry(unpacker, entry, path) : -EBADMSG;
    }
    return rv;
}

int tar_unpack(const char *folder, struct part *part, struct failure *failure)
{
    struct unpacker unpacker = {.root = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC)};
    if (unpacker.root < 0)
        return failure_set(failure, FAILURE_UNAVAILABLE, "The session's folder cannot be opened: %s.",
                           strerror(errno));
    unpacker.archive = archive_read_new();
    archive_read_support_format_tar(unpacker.archive);
    int rv = archive_read_open(unpacker.archive, part, NULL, on_input, NULL) == ARCHIVE_OK
                 ? make_entries(&unpacker)
                 : -EBADMSG;
    finish_folders(&unpacker);
    archive_read_free(unpacker.archive);
    close(unpacker.root);

    if (rv == 0 || failure->code)
        return failure->code;
    if (rv == -EBADMSG || rv == -EXDEV)
        return failure_set(failure, FAILURE_CONFLICT,
                           "The checkpoint is damaged: its archive cannot be read.");
    return failure_set(failure, FAILURE_UNAVAILABLE, "The checkpoint's files could not be unpacked: %s.",
                       strerror(-rv));
}
