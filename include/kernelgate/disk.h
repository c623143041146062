/* How much room a file system has, and how much of it large writes must leave for small ones. */
#ifndef KERNELGATE_DISK_H
#define KERNELGATE_DISK_H

#include <stdbool.h>
#include <stdint.h>

struct disk_room {
    int64_t free_bytes;   /* For a user who is not root. */
    int64_t margin_bytes; /* 64 MB, or a fortieth of a small file system. */
    int64_t small_bytes;  /* A file of up to this size may use the margin. */
};

/* Of the file system that `fd` is on. One that does not tell its size has no margin, and endless room. */
struct disk_room disk_room_of(int fd);
/* Whether a file that will then hold `total_bytes` may grow by `more_bytes`. If not, errno is ENOSPC. */
bool disk_admits(int fd, int64_t more_bytes, int64_t total_bytes);

#endif
