/*
 * A folder as a part of a checkpoint of format 2. The listing has a record for each entry, and a file's is
 * followed by its extents. It keeps files, folders, links of both kinds, holes, permissions, times and files'
 * metadata, and leaves out pipes and sockets. Both calls block.
 */
#ifndef WORKER_CHECKPOINT_TREE_H
#define WORKER_CHECKPOINT_TREE_H

#include "worker/checkpoint/reader.h"
#include "worker/checkpoint/writer.h"

/* A bit of a record's mode: the record ends in pairs of a key and a value, and then an empty key. */
enum {
    TREE_HAS_METADATA = 0x8000
};

/*
 * The session's processes may be changing the folder meanwhile. A file that does not hold still is saved as
 * it was read, and its path is added to the array `unsettled`, up to a few.
 */
int tree_save(const char *folder, struct writer *writer, json_t *unsettled);
/* After a failure the folder holds every file that was read whole, and no other. `inventory` is the reader's.
 */
int tree_restore(const char *folder, bool is_packages, struct reader *reader, struct inventory *inventory,
                 struct failure *failure);

/* For either format: says why the entry at `path` could not be saved. `rv` is a negated errno. */
int tree_explain(const char *path, int rv, struct failure *failure);

#endif
