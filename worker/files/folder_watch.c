#include "worker/files/folder_watch.h"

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
    MAX_WATCHES = 64,
    MAX_FOLDERS = 4096,
    MAX_RESET_READS = 16,
};

struct folder_watch {
    uv_loop_t *loop;
    int fd, folders;
    uv_fs_t closing;
};

static int watch_count;

bool folder_watches_at_limit(void)
{
    return watch_count >= MAX_WATCHES;
}

struct folder_watch *folder_watch_new(uv_loop_t *loop)
{
    int fd = folder_watches_at_limit() ? -1 : inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (fd < 0)
        return NULL;
    watch_count++;
    struct folder_watch *watch = memory_new(sizeof *watch);
    *watch = (struct folder_watch){.loop = loop, .fd = fd};
    return watch;
}

static void on_closed(uv_fs_t *request)
{
    uv_fs_req_cleanup(request);
    free(CONTAINER_OF(request, struct folder_watch, closing));
}

/* In the pool, because Linux takes milliseconds to close one. */
void folder_watch_free(struct folder_watch *watch)
{
    if (!watch)
        return;
    watch_count--;
    uv_fs_close(watch->loop, &watch->closing, watch->fd, on_closed);
}

void folder_watch_reset(struct folder_watch *watch)
{
    char events[65536];
    for (int i = 0; i < MAX_RESET_READS && read(watch->fd, events, sizeof events) > 0; i++)
        continue;
    watch->folders = 0;
}

bool folder_watch_add(struct folder_watch *watch, int folder, const char *name)
{
    const uint32_t writes = IN_CREATE | IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE | IN_MOVED_TO;
    char path[NAME_MAX + 32];
    snprintf(path, sizeof path, "/proc/self/fd/%d/%s", folder, name);
    if (++watch->folders > MAX_FOLDERS)
        return false;
    /* One that is gone or shut has nothing to find, and its parent's watch sees that change. */
    return inotify_add_watch(watch->fd, path, writes | IN_ONESHOT | IN_ONLYDIR | IN_DONT_FOLLOW) >= 0 ||
           errno == ENOENT || errno == ENOTDIR || errno == EACCES;
}

bool folder_watch_saw_write(const struct folder_watch *watch)
{
    int queued_bytes = 0;
    return ioctl(watch->fd, FIONREAD, &queued_bytes) != 0 || queued_bytes > 0;
}
