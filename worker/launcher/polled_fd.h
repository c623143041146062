/* A descriptor that the loop polls. It is freed once closed, so its owner can replace it at any time. */
#ifndef WORKER_LAUNCHER_POLLED_FD_H
#define WORKER_LAUNCHER_POLLED_FD_H

#include <uv.h>

struct polled_fd {
    uv_poll_t poll;
    int fd;
    int events;
    void (*ready)(void *context, int events); /* An error shows as both readable and writable. */
    void *context;
};

/* Takes `fd`. NULL if it cannot be polled. */
struct polled_fd *polled_fd_open(uv_loop_t *loop, int fd, void (*ready)(void *context, int events),
                                 void *context);
/* UV_READABLE, UV_WRITABLE, both or 0. Both of these accept NULL. */
void polled_fd_await(struct polled_fd *polled, int events);
void polled_fd_close(struct polled_fd *polled);

#endif
