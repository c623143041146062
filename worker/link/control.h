/* The control socket's bytes and descriptors, each way. */
#ifndef KERNELGATE_LINK_CONTROL_H
#define KERNELGATE_LINK_CONTROL_H

#include <jansson.h>
#include <stdbool.h>
#include <sys/queue.h>

#include "kernelgate/buffer.h"
#include "worker/launcher/polled_fd.h"

struct control {
    struct polled_fd *socket; /* NULL when there is no socket; messages are then dropped. */
    struct buffer input;
    STAILQ_HEAD(, outgoing) unsent;
    int received_fd; /* The latest that the kernel passed, or -1. */
    bool reading;
};

/* Takes `socket`, which may be NULL. Its callback must call control_read and control_flush. */
void control_open(struct control *control, struct polled_fd *socket);
void control_close(struct control *control);
void control_set_reading(struct control *control, bool reading);

/* Takes `message`, and `fd` unless that is -1. */
void control_send(struct control *control, json_t *message, int fd);
void control_flush(struct control *control);
/* Sends a bare byte now or never, on a socket that is not yet a control's. `fd` is borrowed, or -1. */
bool control_send_byte(int socket, char byte, int fd);

enum control_result {
    CONTROL_READ,
    CONTROL_EMPTY,
    CONTROL_ENDED
};

/* Reads once, into `input`. */
enum control_result control_read(struct control *control);
/* The descriptor that came with the input if it is a Unix socket, now the caller's; otherwise -1. */
int control_take_socket(struct control *control);

#endif
