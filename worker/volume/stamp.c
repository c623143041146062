#include "worker/volume/stamp.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <string.h>
#include <sys/vfs.h>
#include <time.h>
#include <uv.h>

enum {
    WAIT_MAX_MS = 1000 /* In case the clock is set back meanwhile. */
};

bool stamp_is_same(const struct stat *left, const struct stat *right)
{
    return left->st_dev == right->st_dev && left->st_ino == right->st_ino &&
           left->st_size == right->st_size &&
           memcmp(&left->st_ctim, &right->st_ctim, sizeof left->st_ctim) == 0 &&
           memcmp(&left->st_mtim, &right->st_mtim, sizeof left->st_mtim) == 0;
}

/*
 * These date a file by this host's clock, also at the first write through a new mapping. Others do not: tmpfs
 * misses a write to a page that was read first, and an overlay hides who has a file mapped.
 */
bool stamp_will_be_sound(int fd, const struct stat *status)
{
    struct statfs system;
    if (status->st_ctim.tv_nsec == 0 || fstatfs(fd, &system) != 0) /* Old ones count whole seconds. */
        return false;
    uint32_t type = (uint32_t)system.f_type;
    return type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC || type == BTRFS_SUPER_MAGIC;
}

/*
 * Whoever has the file open to write, or mapped, may change it with no new date: only a page's first write
 * sets one, and a long write() sets it at its start. Linux grants a read lease only if there is nobody such.
 */
static bool has_no_writer(int fd)
{
    /* A writer that comes while the lease is held causes a signal. SIGIO would end the worker. */
    if (fcntl(fd, F_SETSIG, SIGURG) != 0 || fcntl(fd, F_SETLEASE, F_RDLCK) != 0)
        return false;
    fcntl(fd, F_SETLEASE, F_UNLCK);
    return true;
}

static bool is_before(struct timespec left, struct timespec right)
{
    return left.tv_sec != right.tv_sec ? left.tv_sec < right.tv_sec : left.tv_nsec < right.tv_nsec;
}

static struct timespec read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now;
}

int stamp_take(int fd, struct stat *status, bool *sound)
{
    /* Files are dated by the coarse clock, so a second write within its tick would get the same date. */
    struct timespec tick = read_clock(CLOCK_REALTIME_COARSE);
    if (fstat(fd, status) != 0)
        return -errno;
    *sound = is_before(status->st_ctim, tick) && stamp_will_be_sound(fd, status) && has_no_writer(fd);
    return 0;
}

void stamp_wait(void)
{
    struct timespec start = read_clock(CLOCK_REALTIME);
    for (int waited_ms = 0; waited_ms < WAIT_MAX_MS && !is_before(start, read_clock(CLOCK_REALTIME_COARSE));
         waited_ms++)
        uv_sleep(1);
}
