/* What a folder holds at one moment, and how two such scans differ. It needs no help from the file system. */
#ifndef WORKER_FILES_SCAN_H
#define WORKER_FILES_SCAN_H

#include "kernelgate/buffer.h"

enum {
    SCAN_MAX_ENTRIES = 50000
};

/* A zeroed one is an empty folder's. */
struct scan {
    struct buffer entries, paths;
};

/* Fills an empty scan. It blocks. 0, or a negated errno: -E2BIG if the folder holds too much. */
int scan_take(struct scan *scan, int folder, bool recursive);
void scan_free(struct scan *scan);

/*
 * Reports what has gone ("remove", or "rename" if it is now elsewhere), and then the rest ("create", "write"
 * and "chmod"), each kind in the order of paths, which are relative to the folder.
 */
void scan_compare(const struct scan *before, const struct scan *after,
                  void (*report)(void *context, const char *change, const char *path), void *context);

#endif
