#include "worker/sandbox/reports.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "kernelgate/memory.h"

enum {
    MAX_SENT_FDS = 8,
    MAX_PACKET_BYTES = 32768,
    PACKETS_PER_TURN = 32
};

struct reports {
    uv_poll_t poll;
    int fd;
    const struct report_events *events;
    void *context;
};

static void on_closed(uv_handle_t *poll)
{
    free(poll->data);
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    struct reports *reports = poll->data;
    /* libuv stops polling at an error, which is how a peer that left packets unread shows. */
    if (status < 0)
        uv_poll_start(poll, UV_READABLE, on_readable);
    for (int i = 0; i < PACKETS_PER_TURN; i++) {
        char text[MAX_PACKET_BYTES];
        /* Room for credentials only, so Linux discards any descriptors sent to us. */
        _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct ucred))];
        struct iovec part = {text, sizeof text - 1};
        struct msghdr message = {
            .msg_iov = &part, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
        ssize_t size = recvmsg(reports->fd, &message, MSG_DONTWAIT);
        if (size < 0 && (errno == EAGAIN || errno == EINTR || errno == ECONNRESET))
            return;
        const struct cmsghdr *header = size < 0 ? NULL : CMSG_FIRSTHDR(&message);
        if (!header) { /* Even an empty packet has credentials. */
            reports->events->ended(reports->context);
            uv_close((uv_handle_t *)poll, on_closed);
            close(reports->fd);
            return;
        }
        struct ucred sender;
        memcpy(&sender, CMSG_DATA(header), sizeof sender);
        text[size] = '\0';
        reports->events->packet(reports->context, text, sender.pid);
    }
}

struct reports *reports_open(uv_loop_t *loop, const struct report_events *events, void *context, int *far_end)
{
    int ends[2], on = 1;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return NULL;
    setsockopt(ends[0], SOL_SOCKET, SO_PASSCRED, &on, sizeof on);
    struct reports *reports = memory_new(sizeof *reports);
    *reports = (struct reports){.poll.data = reports, .fd = ends[0], .events = events, .context = context};
    uv_poll_init(loop, &reports->poll, reports->fd);
    uv_poll_start(&reports->poll, UV_READABLE, on_readable);
    *far_end = ends[1];
    return reports;
}

bool reports_send(struct reports *reports, char byte, const int *fds, int count)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(MAX_SENT_FDS * sizeof(int))] = {0};
    struct iovec part = {&byte, 1};
    size_t size = count * sizeof(int);
    struct msghdr message = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = control, .msg_controllen = CMSG_SPACE(size)};
    struct cmsghdr *header = (struct cmsghdr *)control;
    *header = (struct cmsghdr){.cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(header), fds, size);
    return sendmsg(reports->fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL) == 1;
}

void reports_hang_up(struct reports *reports)
{
    shutdown(reports->fd, SHUT_WR);
}
