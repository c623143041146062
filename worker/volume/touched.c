#include "worker/volume/touched.h"

#include <errno.h>
#include <fcntl.h>
#include <time.h>
#include <unistd.h>

#include "worker/volume/beneath.h"

static int64_t nanoseconds(struct timespec time)
{
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

int64_t touched_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return nanoseconds(now);
}

/* A removal shows in the time of the folder that it was removed from. */
static int stop_if_touched(void *since_ns, const struct walk_entry *entry)
{
    return nanoseconds(entry->status.st_ctim) >= *(int64_t *)since_ns ? -EEXIST : WALK_ON;
}

bool touched_since(const char *path, int64_t since_ns)
{
    int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return errno != ENOENT;
    struct stat status;
    bool clock_went_back = touched_now_ns() < since_ns;
    bool touched =
        clock_went_back || fstat(folder, &status) != 0 ||
        (since_ns > 0 && nanoseconds(status.st_ctim) >= since_ns) ||
        beneath_walk(folder, &(struct walker){.visit = stop_if_touched, .thorough = true}, &since_ns) != 0;
    close(folder);
    return touched;
}
