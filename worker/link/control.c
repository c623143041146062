#include "worker/link/control.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "kernelgate/memory.h"
#include "worker/link/frame.h"

enum {
    READ_BYTES = 1 << 18
};

struct outgoing {
    STAILQ_ENTRY(outgoing) entry;
    struct buffer bytes;
    int fd;
};

union fd_space {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

static void replace_fd(int *slot, int fd)
{
    if (*slot >= 0)
        close(*slot);
    *slot = fd;
}

static void drop_first(struct control *control)
{
    struct outgoing *first = STAILQ_FIRST(&control->unsent);
    STAILQ_REMOVE_HEAD(&control->unsent, entry);
    replace_fd(&first->fd, -1);
    buffer_free(&first->bytes);
    free(first);
}

void control_set_reading(struct control *control, bool reading)
{
    control->reading = reading;
    polled_fd_await(control->socket,
                    (reading ? UV_READABLE : 0) | (STAILQ_EMPTY(&control->unsent) ? 0 : UV_WRITABLE));
}

void control_open(struct control *control, struct polled_fd *socket)
{
    *control = (struct control){.socket = socket, .received_fd = -1};
    STAILQ_INIT(&control->unsent);
}

void control_close(struct control *control)
{
    while (!STAILQ_EMPTY(&control->unsent))
        drop_first(control);
    replace_fd(&control->received_fd, -1);
    buffer_free(&control->input);
    polled_fd_close(control->socket);
    control->socket = NULL;
}

static ssize_t send_some(int socket, void *data, size_t size, int fd)
{
    union fd_space space = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){data, size}, .msg_iovlen = 1};
    if (fd >= 0) {
        space.header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(space.bytes + CMSG_LEN(0), &fd, sizeof(int));
        message.msg_control = &space;
        message.msg_controllen = sizeof(space);
    }
    return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

bool control_send_byte(int socket, char byte, int fd)
{
    return socket >= 0 && send_some(socket, &byte, 1, fd) == 1;
}

void control_flush(struct control *control)
{
    for (struct outgoing *first; (first = STAILQ_FIRST(&control->unsent));) {
        ssize_t sent = control->socket
                           ? send_some(control->socket->fd, first->bytes.data, first->bytes.size, first->fd)
                           : -1;
        if (sent < 0 && control->socket && (errno == EAGAIN || errno == EINTR))
            break;
        /* Any other error means that the kernel is gone, which its exit reports. */
        if (sent < 0 || (size_t)sent == first->bytes.size) {
            drop_first(control);
        } else {
            replace_fd(&first->fd, -1);
            buffer_consume(&first->bytes, sent);
        }
    }
    control_set_reading(control, control->reading);
}

void control_send(struct control *control, json_t *message, int fd)
{
    struct outgoing *outgoing = memory_new(sizeof(*outgoing));
    outgoing->fd = fd;
    frame_append(&outgoing->bytes, message);
    json_decref(message);
    STAILQ_INSERT_TAIL(&control->unsent, outgoing, entry);
    control_flush(control);
}

enum control_result control_read(struct control *control)
{
    static char bytes[READ_BYTES]; /* Shared, so that an idle session holds no room to read into. */
    if (!control->socket)
        return CONTROL_EMPTY;
    union fd_space space = {0};
    /* Room for exactly one descriptor; the system closes any more. */
    struct msghdr message = {.msg_iov = &(struct iovec){bytes, sizeof(bytes)},
                             .msg_iovlen = 1,
                             .msg_control = &space,
                             .msg_controllen = CMSG_LEN(sizeof(int))};
    ssize_t got = recvmsg(control->socket->fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (got <= 0)
        return got < 0 && (errno == EAGAIN || errno == EINTR) ? CONTROL_EMPTY : CONTROL_ENDED;
    if (space.header.cmsg_len == CMSG_LEN(sizeof(int)) && space.header.cmsg_level == SOL_SOCKET &&
        space.header.cmsg_type == SCM_RIGHTS) {
        int fd;
        memcpy(&fd, space.bytes + CMSG_LEN(0), sizeof(fd));
        replace_fd(&control->received_fd, fd);
    }
    buffer_append(&control->input, bytes, got);
    return CONTROL_READ;
}

int control_take_socket(struct control *control)
{
    int fd = control->received_fd, domain = 0;
    socklen_t size = sizeof(domain);
    if (fd < 0 || getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &domain, &size) != 0 || domain != AF_UNIX)
        return -1;
    control->received_fd = -1;
    return fd;
}
