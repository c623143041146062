/* A descriptor that the loop polls. It is freed once closed, so its owner can replace it at any time. */
#ifndef KERNELGATE_LINK_WATCH_H
#define KERNELGATE_LINK_WATCH_H

#include <uv.h>

struct watch {
    uv_poll_t poll;
    int fd;
    int events;
    void (*ready)(void *context, int events); /* An error shows as both readable and writable. */
    void *context;
};

/* Takes `fd`. NULL if it cannot be polled. */
struct watch *watch_open(uv_loop_t *loop, int fd, void (*ready)(void *context, int events), void *context);
/* UV_READABLE, UV_WRITABLE, both or 0. Both of these accept NULL. */
void watch_set(struct watch *watch, int events);
void watch_close(struct watch *watch);

#endif
