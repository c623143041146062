/* Bringing the files of an older folder into a home folder that has moved on, without replacing any. */
#ifndef WORKER_VOLUME_RECOVER_H
#define WORKER_VOLUME_RECOVER_H

#include <stddef.h>

#include "kernelgate/buffer.h"

struct recovered {
    size_t count, named;
    struct buffer names; /* The new paths of the first `named`, with commas between. Free it. */
};

/*
 * Moves each file, link and empty folder of `from` that `home` lacks, or has with other contents, to the same
 * path beneath `recovered/` in `home`. Where that is taken it uses `recovered-2/`, and so on. Doing it again
 * adds nothing. Both are on one file system, and only `home` may be in use. It blocks; 0 or a negated errno.
 */
int recover_files(const char *from, const char *home, struct recovered *result);

#endif
