/* The packet sockets on which helper programs and keepers report to the worker. */
#ifndef WORKER_SANDBOX_REPORTS_H
#define WORKER_SANDBOX_REPORTS_H

#include <stdbool.h>
#include <uv.h>

struct reports;

struct report_events {
    /* `text` ends in a NUL. Linux vouches for `sender`, and gives it as a pid of the worker's namespace. */
    void (*packet)(void *context, const char *text, pid_t sender);
    /* Every holder of the other end has closed it. The socket is freed after this. */
    void (*ended)(void *context);
};

/* Stores the other end, which is the caller's to close, in `far_end`. NULL with errno on failure. */
struct reports *reports_open(uv_loop_t *loop, const struct report_events *events, void *context,
                             int *far_end);
/* Sends one byte with descriptors. False with errno on failure. */
bool reports_send(struct reports *reports, char byte, const int *fds, int count);
/* Lets the other side see the end of its input, which tells a keeper to clean up and exit. */
void reports_hang_up(struct reports *reports);

#endif
