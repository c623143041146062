/*
 * Puts folders into an archive while users' code may be changing them, so no link is followed. What cannot be
 * read or does not hold still is noted. A failure goes into the output's, and later calls then do nothing.
 */
#ifndef CLI_ARCHIVE_PACKING_H
#define CLI_ARCHIVE_PACKING_H

#include "cli/archive/notes.h"
#include "cli/archive/output.h"

struct tree {
    const char *path; /* On disk. It may be missing, or a link. */
    const char *name; /* In the archive. */
    /* Says which of the folder's own members to take; NULL for all. */
    bool (*takes)(const char *member);
    bool is_ours;   /* kernelgate adds to it at any time, which is worth no note. */
    int link_depth; /* Down to here, kernelgate follows links, so what they lead to is missed. */
};

/* The folder with its members. Another tree of the same name may add more. */
void packing_add_tree(struct output *output, struct notes *notes, const struct tree *tree);
/* A file of ours, with all that `fd` holds. */
void packing_add_file(struct output *output, const char *name, int fd);

#endif
