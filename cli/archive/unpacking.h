/*
 * Reads an archive to its end, and makes the state folder's files as the present user. Only then is it known
 * to be whole, so the folder must be one that can be thrown away.
 */
#ifndef CLI_ARCHIVE_UNPACKING_H
#define CLI_ARCHIVE_UNPACKING_H

#include "cli/archive/notes.h"
#include "kernelgate/failure.h"

struct unpacking {
    int fd;
    const char *name; /* The archive's, for messages. */
    struct notes *notes;

    int64_t created_at;
    struct buffer backup_notes; /* To free. */
};

/* Into the current folder. A truncated, damaged, foreign or newer archive is `bad_request`. */
int unpacking_run(struct unpacking *unpacking, struct failure *failure);

#endif
