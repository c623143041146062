#include "cli/archive/unpacking.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "cli/archive/format.h"
#include "cli/archive/interruption.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/volume/tar_entry.h"

enum {
    BLOCK_BYTES = 1 << 18,
    MANIFEST_MAX_BYTES = 1 << 16,
    NOTES_MAX_BYTES = 64 << 20,
    DISK_OPTIONS = ARCHIVE_EXTRACT_PERM | ARCHIVE_EXTRACT_TIME | ARCHIVE_EXTRACT_XATTR |
                   ARCHIVE_EXTRACT_SECURE_SYMLINKS | ARCHIVE_EXTRACT_SECURE_NODOTDOT |
                   ARCHIVE_EXTRACT_SECURE_NOABSOLUTEPATHS,
};

struct reader {
    struct unpacking *unpacking;
    struct failure *failure;
    gzFile gzip; /* Not libarchive's filter, which does not check the checksum. */
    struct archive *tar, *disk;
    char block[BLOCK_BYTES];
};

static la_ssize_t on_input(struct archive *tar, void *context, const void **data)
{
    struct reader *reader = context;
    *data = reader->block;
    return interruption_check(reader->failure) != 0 ? -1 : gzread(reader->gzip, reader->block, BLOCK_BYTES);
}

static int refuse(struct reader *reader, const char *why)
{
    return failure_set(reader->failure, FAILURE_BAD_REQUEST, "%s %s.", reader->unpacking->name, why);
}

static int refuse_as_foreign(struct reader *reader)
{
    return refuse(reader, "is not a backup that `kernelgate backup` made");
}

static int refuse_as_truncated(struct reader *reader)
{
    return refuse(reader, "is truncated: its end is missing");
}

/* Damage can look like any other fault of the archive, and only the checksum at its end tells. */
static void check_to_end(struct reader *reader)
{
    struct failure interruption = {0};
    while (interruption_check(&interruption) == 0 && gzread(reader->gzip, reader->block, BLOCK_BYTES) > 0)
        continue;
    int cause = errno, error;
    gzerror(reader->gzip, &error);
    if (error == Z_BUF_ERROR)
        refuse_as_truncated(reader);
    else if (error == Z_ERRNO)
        failure_set(reader->failure, FAILURE_UNAVAILABLE, "Cannot read %s: %s.", reader->unpacking->name,
                    strerror(cause));
    else if (error != Z_OK)
        refuse(reader, "is damaged: its data does not match its checksum");
}

static bool read_text(struct reader *reader, struct buffer *text)
{
    char chunk[4096];
    la_ssize_t size;
    while ((size = archive_read_data(reader->tar, chunk, sizeof chunk)) > 0)
        if (!buffer_append(text, chunk, size))
            return false;
    return size == 0;
}

static struct archive_entry *next_entry(struct reader *reader)
{
    struct archive_entry *entry;
    int result = archive_read_next_header(reader->tar, &entry);
    return (result == ARCHIVE_OK || result == ARCHIVE_WARN) && tar_entry_path(entry) ? entry : NULL;
}

static int read_manifest(struct reader *reader)
{
    struct archive_entry *entry = next_entry(reader);
    struct buffer text = {.max_size = MANIFEST_MAX_BYTES};
    bool found = entry && text_equal(tar_entry_path(entry), FORMAT_MANIFEST) && read_text(reader, &text);
    json_t *manifest = found && text.size > 0 ? json_loadb(text.data, text.size, 0, NULL) : NULL;
    int64_t format = json_get_integer(manifest, "format", 0);
    reader->unpacking->created_at = json_get_integer(manifest, "created_at", 0);
    if (format < 1)
        refuse_as_foreign(reader);
    else if (format > FORMAT_VERSION)
        failure_set(reader->failure, FAILURE_BAD_REQUEST,
                    "%s is from a newer kernelgate: it has format %lld, and this one reads up to format %d.",
                    reader->unpacking->name, (long long)format, FORMAT_VERSION);
    json_decref(manifest);
    buffer_free(&text);
    return reader->failure->code;
}

/* The part of `path` beneath FORMAT_STATE, or NULL if it leads anywhere else. */
static const char *path_in_state(const char *path)
{
    if (!text_starts_with(path, FORMAT_STATE "/"))
        return NULL;
    const char *rest = path + strlen(FORMAT_STATE "/");
    for (const char *dots = path; (dots = strstr(dots, "/..")); dots++)
        if (dots[3] == '/' || dots[3] == '\0')
            return NULL;
    return *rest == '/' ? NULL : rest;
}

/* A new entry with only what an ordinary user's files may have, or NULL if `backup` would not have written
 * it. */
static struct archive_entry *entry_for_disk(struct archive_entry *stored)
{
    const char *path = path_in_state(tar_entry_path(stored)), *first_name = archive_entry_hardlink(stored);
    mode_t type = archive_entry_filetype(stored);
    if (!path || (first_name && !(first_name = path_in_state(first_name))) || type == AE_IFBLK ||
        archive_entry_rdev(stored) != 0)
        return NULL;
    struct archive_entry *entry = archive_entry_clone(stored);
    archive_entry_copy_pathname(entry, path);
    if (first_name)
        archive_entry_copy_hardlink(entry, first_name);
    archive_entry_set_perm(entry, archive_entry_perm(stored) & (type == AE_IFDIR ? 03777 : 0777));
    archive_entry_acl_clear(entry);
    archive_entry_xattr_clear(entry);
    const char *name;
    const void *value;
    size_t size;
    for (archive_entry_xattr_reset(stored);
         archive_entry_xattr_next(stored, &name, &value, &size) == ARCHIVE_OK;)
        if (text_starts_with(name, "user.") && !text_equal(name, TAR_PATH_ATTRIBUTE))
            archive_entry_xattr_add_entry(entry, name, value, size);
    return entry;
}

/* A fault of the disk ends the work. Any other costs one file, such as one whose name this disk cannot have.
 */
static void judge_write(struct reader *reader, const char *path, la_ssize_t result, enum note_kind if_warned)
{
    if (result >= ARCHIVE_OK || reader->failure->code)
        return;
    int error = archive_errno(reader->disk);
    const char *why = error > 0 ? strerror(error) : archive_error_string(reader->disk);
    if (error == ENOSPC || error == EDQUOT)
        failure_set(reader->failure, FAILURE_TOO_LARGE,
                    "The disk is too full for this backup: make room, or choose another --state-dir.");
    else if (result == ARCHIVE_FATAL || error == EIO || error == EROFS || error == EFBIG)
        failure_set(reader->failure, FAILURE_UNAVAILABLE, "Cannot write the backup's files: %s.", why);
    else if (result == ARCHIVE_WARN && if_warned == NOTE_FILE)
        notes_add(reader->unpacking->notes, NOTE_FILE, "%s lacks some of its attributes: %s.", path, why);
    else
        notes_add(reader->unpacking->notes, NOTE_FAULT, "%s could not be made: %s.", path, why);
}

static void make_entry(struct reader *reader, struct archive_entry *entry)
{
    const char *path = archive_entry_pathname(entry);
    la_ssize_t result = archive_write_header(reader->disk, entry);
    judge_write(reader, path, result, NOTE_FILE);
    if (result < ARCHIVE_WARN)
        return;
    const void *data;
    size_t size;
    la_int64_t offset;
    for (result = ARCHIVE_OK; result >= ARCHIVE_OK && !reader->failure->code &&
                              archive_read_data_block(reader->tar, &data, &size, &offset) == ARCHIVE_OK;) {
        result = size > 0 ? archive_write_data_block(reader->disk, data, size, offset) : ARCHIVE_OK;
        judge_write(reader, path, result, NOTE_FAULT);
    }
    judge_write(reader, path, archive_write_finish_entry(reader->disk), NOTE_FILE);
}

static void read_entries(struct reader *reader)
{
    for (struct archive_entry *stored; !reader->failure->code && (stored = next_entry(reader));) {
        if (text_equal(tar_entry_path(stored), FORMAT_NOTES)) {
            if (!read_text(reader, &reader->unpacking->backup_notes) || next_entry(reader))
                refuse_as_foreign(reader);
            return;
        }
        struct archive_entry *entry = entry_for_disk(stored);
        if (!entry)
            refuse_as_foreign(reader);
        else if (*archive_entry_pathname(entry)) /* The folder itself is there already. */
            make_entry(reader, entry);
        archive_entry_free(entry);
    }
    if (!reader->failure->code)
        refuse_as_truncated(reader);
}

static void read_archive(struct reader *reader)
{
    if (gzdirect(reader->gzip)) {
        refuse_as_foreign(reader);
        return;
    }
    archive_read_support_format_tar(reader->tar);
    archive_write_disk_set_options(reader->disk, DISK_OPTIONS);
    if (archive_read_open(reader->tar, reader, NULL, on_input, NULL) != ARCHIVE_OK)
        refuse_as_foreign(reader);
    else if (read_manifest(reader) == 0)
        read_entries(reader);
    /* This gives the folders their modes and times. */
    judge_write(reader, "A folder", archive_write_close(reader->disk), NOTE_FILE);
    if (!reader->failure->code || reader->failure->code == FAILURE_BAD_REQUEST)
        check_to_end(reader);
}

int unpacking_run(struct unpacking *unpacking, struct failure *failure)
{
    gzFile gzip = gzdopen(fcntl(unpacking->fd, F_DUPFD_CLOEXEC, 0), "rb");
    if (!gzip)
        return failure_set(failure, FAILURE_UNAVAILABLE, "Cannot read %s: %s.", unpacking->name,
                           strerror(errno));
    gzbuffer(gzip, BLOCK_BYTES);
    unpacking->backup_notes.max_size = NOTES_MAX_BYTES;
    struct reader *reader = memory_new(sizeof *reader);
    reader->unpacking = unpacking;
    reader->failure = failure;
    reader->gzip = gzip;
    reader->tar = archive_read_new();
    reader->disk = archive_write_disk_new();
    read_archive(reader);
    archive_write_free(reader->disk);
    archive_read_free(reader->tar);
    gzclose(gzip);
    free(reader);
    return interruption_check(failure);
}
