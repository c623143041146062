/* A folder for parsers that read or make files. mk/fuzz.mk gives each target a /tmp of its own. */
#ifndef TESTS_FUZZ_SCRATCH_H
#define TESTS_FUZZ_SCRATCH_H

#include <assert.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernelgate/file.h"
#include "worker/volume/tree.h"

#define SCRATCH_TOP "/tmp/kernelgate-fuzz"
#define SCRATCH SCRATCH_TOP "/inside"
#define SCRATCH_NEIGHBOUR SCRATCH_TOP "/neighbour"

static inline void scratch_begin(void)
{
    tree_remove(SCRATCH_TOP);
    assert(folder_make(SCRATCH, 0700) == 0 && mknod(SCRATCH_NEIGHBOUR, S_IFREG | 0600, 0) == 0);
}

/* Nothing beside the folder was made, changed or linked to. */
static inline void scratch_end(void)
{
    struct stat neighbour;
    assert(lstat(SCRATCH_NEIGHBOUR, &neighbour) == 0);
    assert(neighbour.st_mode == (S_IFREG | 0600) && neighbour.st_size == 0 && neighbour.st_nlink == 1);
    tree_remove(SCRATCH);
    assert(unlink(SCRATCH_NEIGHBOUR) == 0 && rmdir(SCRATCH_TOP) == 0);
}

#endif
