#include "worker/files/tripwire.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "kernelgate/memory.h"

/* Linux's own bounds are for all of a user's programs together, and allow 128 instances by default. */
enum {
    MAX_TRIPWIRES = 64,
    MAX_FOLDERS = 4096,
    MAX_RESET_READS = 16,
};

struct tripwire {
    uv_loop_t *loop;
    int fd, folders;
    uv_fs_t closing;
};

static int tripwires;

bool tripwires_are_taken(void)
{
    return tripwires >= MAX_TRIPWIRES;
}

struct tripwire *tripwire_new(uv_loop_t *loop)
{
    int fd = tripwires_are_taken() ? -1 : inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (fd < 0)
        return NULL;
    tripwires++;
    struct tripwire *tripwire = memory_new(sizeof *tripwire);
    *tripwire = (struct tripwire){.loop = loop, .fd = fd};
    return tripwire;
}

static void on_closed(uv_fs_t *request)
{
    uv_fs_req_cleanup(request);
    free(CONTAINER_OF(request, struct tripwire, closing));
}

/* In the pool, because Linux takes milliseconds to close one. */
void tripwire_free(struct tripwire *tripwire)
{
    if (!tripwire)
        return;
    tripwires--;
    uv_fs_close(tripwire->loop, &tripwire->closing, tripwire->fd, on_closed);
}

void tripwire_reset(struct tripwire *tripwire)
{
    char events[65536];
    for (int i = 0; i < MAX_RESET_READS && read(tripwire->fd, events, sizeof events) > 0; i++)
        continue;
    tripwire->folders = 0;
}

bool tripwire_cover(struct tripwire *tripwire, int folder, const char *name)
{
    const uint32_t writes = IN_CREATE | IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE | IN_MOVED_TO;
    char path[NAME_MAX + 32];
    snprintf(path, sizeof path, "/proc/self/fd/%d/%s", folder, name);
    if (++tripwire->folders > MAX_FOLDERS)
        return false;
    /* One that is gone or shut has nothing to find, and its parent's watch sees that change. */
    return inotify_add_watch(tripwire->fd, path, writes | IN_ONESHOT | IN_ONLYDIR | IN_DONT_FOLLOW) >= 0 ||
           errno == ENOENT || errno == ENOTDIR || errno == EACCES;
}

bool tripwire_is_tripped(const struct tripwire *tripwire)
{
    int queued_bytes = 0;
    return ioctl(tripwire->fd, FIONREAD, &queued_bytes) != 0 || queued_bytes > 0;
}
