/*
 * Where an upload grows until it is whole. That is a file with no name, which vanishes if anything breaks.
 * Shared file systems have no such files, so there it has a hidden name, and a note in the worker's own
 * folder lets the next start remove what a kill has left.
 *
 * These block. Each returns 0 or a negated errno.
 */
#ifndef WORKER_FILES_STAGING_H
#define WORKER_FILES_STAGING_H

#include <stdbool.h>

#define STAGING_PREFIX ".kernelgate-upload-"

/* Start it zeroed, with `fd` -1. */
struct staged_file {
    int fd;
    int folder;    /* Open while there is a `name`. */
    char name[48]; /* "" if it has none. */
};

/* At the worker's start: keeps notes in `notes_folder`, and removes the files of those that are there. */
int staging_start(const char *notes_folder);

/* Opens it as near as can be to `path`, beneath `root`, so that it is on the same file system. */
int staging_open(struct staged_file *file, int root, const char *path);
/* Makes it the file `name` in `parent`, in one step. With `only_new`, -EEXIST if that is taken. */
int staging_put_in_place(struct staged_file *file, int parent, const char *name, bool only_new);
/* Whatever was not put in place is gone after this. */
void staging_close(struct staged_file *file);

#endif
