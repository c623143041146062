#include "worker/launcher/polled_fd.h"

#include <stdlib.h>
#include <unistd.h>

#include "kernelgate/memory.h"

struct polled_fd *polled_fd_open(uv_loop_t *loop, int fd, void (*ready)(void *context, int events),
                                 void *context)
{
    struct polled_fd *polled = memory_new(sizeof(*polled));
    *polled = (struct polled_fd){.fd = fd, .ready = ready, .context = context};
    if (uv_poll_init(loop, &polled->poll, fd) == 0)
        return polled;
    close(fd);
    free(polled);
    return NULL;
}

static void on_poll(uv_poll_t *poll, int status, int events)
{
    struct polled_fd *polled = CONTAINER_OF(poll, struct polled_fd, poll);
    if (status < 0) {
        polled->events = 0; /* libuv has stopped it. */
        events = UV_READABLE | UV_WRITABLE;
    }
    polled->ready(polled->context, events);
}

void polled_fd_await(struct polled_fd *polled, int events)
{
    if (!polled || polled->events == events)
        return;
    polled->events = events;
    if (events)
        uv_poll_start(&polled->poll, events, on_poll);
    else
        uv_poll_stop(&polled->poll);
}

static void on_closed(uv_handle_t *handle)
{
    free(CONTAINER_OF(handle, struct polled_fd, poll));
}

void polled_fd_close(struct polled_fd *polled)
{
    if (!polled)
        return;
    uv_close((uv_handle_t *)&polled->poll, on_closed);
    close(polled->fd);
}
