/*
 * The file that an archive is written to. libarchive makes the tar and zlib compresses it, which also gives
 * it a checksum. The file has its name only once it is whole and on disk.
 */
#ifndef CLI_ARCHIVE_OUTPUT_H
#define CLI_ARCHIVE_OUTPUT_H

#include <sys/stat.h>
#include <zlib.h>

#include "kernelgate/failure.h"

struct output {
    const char *path;        /* NULL for standard output. */
    struct failure *failure; /* Any write may set it, and none does anything after that. */
    struct archive *tar;
    char *folder;     /* The file's, or one for temporary files. */
    char *draft_path; /* Where the file system has no nameless files. */
    struct stat own, replaced;
    int fd;
    gzFile gzip;
    int64_t bytes;
};

/* A `path` of "-" is standard output. Close it whether or not this succeeds. */
int output_open(struct output *output, const char *path, struct failure *failure);
void output_add_text(struct output *output, const char *name, const char *text);
/* Whether that file is the archive, or the one that it will replace. */
bool output_is(const struct output *output, const struct stat *status);
/* A nameless private file beside the archive, or -1 with the failure. */
int output_make_scratch(struct output *output);
int output_commit(struct output *output);
/* Without a commit, it leaves nothing. */
void output_close(struct output *output);

#endif
