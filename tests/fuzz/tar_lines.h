/*
 * Makes a tar archive from lines of `KIND PATH REST`, since a fuzzer cannot mend a header's checksum. The
 * kinds are d (folder), l (link), h (hard link), x (a file whose attribute names another path), and f.
 */
#ifndef TESTS_FUZZ_TAR_LINES_H
#define TESTS_FUZZ_TAR_LINES_H

#include <archive.h>
#include <archive_entry.h>
#include <stdlib.h>
#include <string.h>

#include "kernelgate/text.h"
#include "worker/volume/tar_entry.h"

static inline la_ssize_t on_tar_bytes(struct archive *tar, void *out, const void *data, size_t size)
{
    buffer_append(out, data, size);
    return (la_ssize_t)size;
}

static inline void add_tar_entry(struct archive *tar, char kind, const char *path, const char *rest)
{
    struct archive_entry *entry = archive_entry_new();
    archive_entry_copy_pathname(entry, path);
    archive_entry_set_mode(entry, (kind == 'd' ? AE_IFDIR : kind == 'l' ? AE_IFLNK : AE_IFREG) | 04755);
    archive_entry_set_size(entry, (la_int64_t)strlen(rest));
    if (kind == 'l')
        archive_entry_copy_symlink(entry, rest);
    else if (kind == 'h')
        archive_entry_copy_hardlink(entry, rest);
    else if (kind == 'x')
        archive_entry_xattr_add_entry(entry, TAR_PATH_ATTRIBUTE, rest, strlen(rest) + 1);
    if (archive_write_header(tar, entry) >= ARCHIVE_WARN)
        archive_write_data(tar, rest, strlen(rest));
    archive_entry_free(entry);
}

static inline void tar_from_lines(struct buffer *out, const char *text)
{
    struct archive *tar = tar_writer_new();
    archive_write_open(tar, out, NULL, on_tar_bytes, NULL);
    char *copy = text_copy(text);
    for (char *lines = copy, *line; (line = strsep(&lines, "\n"));) {
        const char *kind = strsep(&line, " "), *path = strsep(&line, " ");
        if (path && path[0] != '\0')
            add_tar_entry(tar, kind[0], path, line ? line : "");
    }
    tar_writer_free(tar);
    free(copy);
}

#endif
