/* One entry of a pax archive, with what libarchive needs to be told about holes and odd names. It blocks. */
#ifndef WORKER_VOLUME_TAR_ENTRY_H
#define WORKER_VOLUME_TAR_ENTRY_H

#include <archive.h>
#include <archive_entry.h>

/* libarchive 3.6 cuts the path of a file with holes to ustar's length, so this attribute carries it whole. */
#define TAR_PATH_ATTRIBUTE "user.kernelgate.path"

/* It is not open yet, and will pass on each write as it comes. */
struct archive *tar_writer_new(void);
/* It writes the archive's end, unless the output refuses that, as it should after a failure. */
void tar_writer_free(struct archive *archive);
/* Writes the header, and the content of `fd` unless that is -1. 0 or a negated errno: -EIO for the archive's.
 */
int tar_write_entry(struct archive *archive, struct archive_entry *entry, int fd);
/* Of an entry that was read. Borrowed, and NULL if it has none. */
const char *tar_entry_path(struct archive_entry *entry);

#endif
