#include "worker/link/watch.h"

#include <stdlib.h>
#include <unistd.h>

#include "kernelgate/memory.h"

struct watch *watch_open(uv_loop_t *loop, int fd, void (*ready)(void *context, int events), void *context)
{
    struct watch *watch = memory_new(sizeof(*watch));
    *watch = (struct watch){.fd = fd, .ready = ready, .context = context};
    if (uv_poll_init(loop, &watch->poll, fd) == 0)
        return watch;
    close(fd);
    free(watch);
    return NULL;
}

static void on_poll(uv_poll_t *poll, int status, int events)
{
    struct watch *watch = CONTAINER_OF(poll, struct watch, poll);
    if (status < 0) {
        watch->events = 0; /* libuv has stopped it. */
        events = UV_READABLE | UV_WRITABLE;
    }
    watch->ready(watch->context, events);
}

void watch_set(struct watch *watch, int events)
{
    if (!watch || watch->events == events)
        return;
    watch->events = events;
    if (events)
        uv_poll_start(&watch->poll, events, on_poll);
    else
        uv_poll_stop(&watch->poll);
}

static void on_closed(uv_handle_t *handle)
{
    free(CONTAINER_OF(handle, struct watch, poll));
}

void watch_close(struct watch *watch)
{
    if (!watch)
        return;
    uv_close((uv_handle_t *)&watch->poll, on_closed);
    close(watch->fd);
}
