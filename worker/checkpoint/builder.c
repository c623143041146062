#include "worker/checkpoint/builder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernelgate/disk.h"
#include "kernelgate/text.h"
#include "worker/checkpoint/package_links.h"
#include "worker/files/path.h"
#include "worker/volume/beneath.h"
#include "worker/volume/metadata.h"

struct folder_note {
    char *path;
    mode_t mode;
    struct timespec times[2];
};

int builder_open(struct builder *builder, const char *folder, struct failure *failure)
{
    builder->root = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (builder->root >= 0)
        return 0;
    return failure_set(failure, FAILURE_UNAVAILABLE, "The session's folder cannot be opened: %s.",
                       strerror(errno));
}

int builder_write(int fd, const struct entry *entry, int64_t offset, const void *data, size_t size)
{
    if (!disk_admits(fd, (int64_t)size, entry->size))
        return -errno;
    for (size_t done = 0; done < size;) {
        ssize_t count = pwrite(fd, (const char *)data + done, size - done, offset + (off_t)done);
        if (count < 0)
            return -errno;
        done += count;
    }
    return 0;
}

static int make_file(const struct builder *builder, const struct entry *entry, int parent, const char *name,
                     const struct timespec times[2])
{
    int fd = openat(parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;
    int rv = builder->fill(builder->context, entry, fd);
    /* The file matters more than its metadata, which this worker's disk may be unable to keep. */
    if (rv == 0 && entry->metadata)
        metadata_replace(fd, entry->metadata);
    if (rv == 0 &&
        (ftruncate(fd, entry->size) != 0 || fchmod(fd, entry->mode & 0777) != 0 || futimens(fd, times) != 0))
        rv = -errno;
    if (rv == 0 && builder->filled)
        builder->filled(builder->context, fd);
    close(fd);
    if (rv != 0)
        unlinkat(parent, name, 0);
    return rv;
}

static int make_hard_link(const struct builder *builder, const char *source, int parent, const char *name)
{
    int from = beneath_open_parent(builder->root, source, false);
    if (from < 0)
        return from;
    int rv = linkat(from, path_name(source), parent, name, 0) == 0 ? 0 : -errno;
    close(from);
    return rv;
}

int builder_add(struct builder *builder, const struct entry *entry)
{
    struct folder_note note = {NULL, entry->mode & 0777, {entry->modified, entry->modified}};
    if (entry->kind == ENTRY_FOLDER) {
        int folder = beneath_make_folder(builder->root, entry->path);
        if (folder < 0)
            return folder;
        close(folder);
        note.path = text_copy(entry->path);
        buffer_append(&builder->folders, &note, sizeof note);
        return 0;
    }

    int parent = beneath_open_parent(builder->root, entry->path, true);
    if (parent < 0)
        return parent;
    const char *name = path_name(entry->path);
    /* Unlink first: an existing file may be a hard link, whose other names writing to it would change. */
    unlinkat(parent, name, 0);
    int rv = -EBADMSG;
    if (entry->kind == ENTRY_HARD_LINK)
        rv = make_hard_link(builder, entry->target, parent, name);
    else if (entry->kind == ENTRY_LINK)
        rv = symlinkat(builder->is_packages ? package_link_target(entry->target) : entry->target, parent,
                       name) == 0 &&
                     utimensat(parent, name, note.times, AT_SYMLINK_NOFOLLOW) == 0
                 ? 0
                 : -errno;
    else if (entry->kind == ENTRY_FILE)
        rv = make_file(builder, entry, parent, name, note.times);
    close(parent);
    return rv;
}

static void finish_folders(struct builder *builder)
{
    struct folder_note *notes = (struct folder_note *)builder->folders.data;
    for (size_t i = builder->folders.size / sizeof *notes; i-- > 0;) {
        int folder = beneath_open(builder->root, notes[i].path, O_RDONLY | O_DIRECTORY);
        if (folder >= 0) {
            futimens(folder, notes[i].times);
            fchmod(folder, notes[i].mode);
            close(folder);
        }
        free(notes[i].path);
    }
    buffer_free(&builder->folders);
}

int builder_close(struct builder *builder, int rv, struct failure *failure)
{
    finish_folders(builder);
    close(builder->root);
    if (rv == 0 || failure->code)
        return failure->code;
    if (rv == -EBADMSG || rv == -EXDEV)
        return failure_set(failure, FAILURE_CONFLICT,
                           "The checkpoint is damaged: its archive cannot be read.");
    return failure_set(failure, FAILURE_UNAVAILABLE, "The checkpoint's files could not be unpacked: %s.",
                       strerror(-rv));
}
