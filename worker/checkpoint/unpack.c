#include "worker/checkpoint/tar.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <string.h>

#include "kernelgate/json.h"
#include "kernelgate/text.h"
#include "worker/checkpoint/builder.h"
#include "worker/volume/metadata.h"
#include "worker/volume/tar_entry.h"

static la_ssize_t on_input(struct archive *archive, void *context, const void **data)
{
    return part_read(context, data);
}

static int fill(void *archive, const struct entry *entry, int fd)
{
    const void *data;
    size_t size;
    la_int64_t offset;
    int result;
    while ((result = archive_read_data_block(archive, &data, &size, &offset)) == ARCHIVE_OK) {
        int rv = builder_write(fd, entry, offset, data, size);
        if (rv != 0)
            return rv;
    }
    return result == ARCHIVE_EOF ? 0 : -EBADMSG;
}

static json_t *metadata_of(struct archive_entry *entry)
{
    const char *name;
    const void *value;
    size_t size;
    json_t *metadata = archive_entry_xattr_reset(entry) > 0 ? json_object() : NULL;
    while (archive_entry_xattr_next(entry, &name, &value, &size) == ARCHIVE_OK)
        if (text_starts_with(name, METADATA_PREFIX))
            json_object_set_new(metadata, name + strlen(METADATA_PREFIX),
                                json_from_bytes(size ? value : "", size));
    return metadata;
}

static int make_entry(struct builder *builder, struct archive_entry *header)
{
    const char *source = archive_entry_hardlink(header), *target = archive_entry_symlink(header);
    struct entry entry = {
        .kind = archive_entry_filetype(header) == AE_IFDIR ? ENTRY_FOLDER
                : source                                   ? ENTRY_HARD_LINK
                : target                                   ? ENTRY_LINK
                                                           : ENTRY_FILE,
        .path = tar_entry_path(header),
        .target = source ? source : target,
        .mode = archive_entry_perm(header),
        .modified = {archive_entry_mtime(header), archive_entry_mtime_nsec(header)},
        .size = archive_entry_size(header),
    };
    entry.metadata = metadata_of(header);
    int rv = entry.path ? builder_add(builder, &entry) : -EBADMSG;
    json_decref(entry.metadata);
    return rv;
}

static int make_entries(struct builder *builder, struct archive *archive)
{
    struct archive_entry *header;
    int result, rv = 0;
    while (rv == 0 && (result = archive_read_next_header(archive, &header)) != ARCHIVE_EOF)
        rv = result == ARCHIVE_OK || result == ARCHIVE_WARN ? make_entry(builder, header) : -EBADMSG;
    return rv;
}

int tar_unpack(const char *folder, bool is_packages, struct part *part, struct failure *failure)
{
    struct builder builder = {fill, .is_packages = is_packages};
    if (builder_open(&builder, folder, failure) != 0)
        return failure->code;
    struct archive *archive = builder.context = archive_read_new();
    archive_read_support_format_tar(archive);
    int rv = archive_read_open(archive, part, NULL, on_input, NULL) == ARCHIVE_OK
                 ? make_entries(&builder, archive)
                 : -EBADMSG;
    archive_read_free(archive);
    return builder_close(&builder, rv, failure);
}
