/* Stores the bytes of one file as pieces, while the session's processes may be writing to it. It blocks. */
#ifndef WORKER_CHECKPOINT_CONTENT_H
#define WORKER_CHECKPOINT_CONTENT_H

#include "worker/checkpoint/writer.h"
#include "worker/volume/beneath.h"

struct content {
    struct stat status;    /* The file's, when it was read. */
    struct buffer extents; /* Of struct extent. */
    bool settled;          /* Or else it kept changing, and the extents may be from different times. */
    char bytes[PIECE_MAX_BYTES];
};

/* Fills in `content`, which can be used again. 0, or a negated errno; -ENOENT if it is a file no longer. */
int content_save(struct content *content, struct writer *writer, const struct walk_entry *file);

#endif
