#include "kernelgate/disk.h"

#include <errno.h>
#include <sys/param.h>
#include <sys/statvfs.h>

enum {
    MAX_MARGIN_BYTES = 64000000,
    MARGINS_IN_DISK = 40,
    SMALL_FILES_IN_MARGIN = 16
};

struct disk_room disk_room_of(int fd)
{
    struct statvfs disk;
    if (fstatvfs(fd, &disk) != 0 || disk.f_blocks == 0)
        return (struct disk_room){.free_bytes = INT64_MAX / 2};
    int64_t margin_bytes = (int64_t)MIN(disk.f_blocks / MARGINS_IN_DISK * disk.f_frsize, MAX_MARGIN_BYTES);
    /* Network file systems may claim more than a signed number holds. */
    int64_t free_bytes = (int64_t)MIN(disk.f_bavail * disk.f_frsize, INT64_MAX / 2);
    return (struct disk_room){free_bytes, margin_bytes, margin_bytes / SMALL_FILES_IN_MARGIN};
}

bool disk_admits(int fd, int64_t more_bytes, int64_t total_bytes)
{
    struct disk_room room = disk_room_of(fd);
    if (total_bytes <= room.small_bytes || more_bytes <= room.free_bytes - room.margin_bytes)
        return true;
    errno = ENOSPC;
    return false;
}
