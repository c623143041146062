/*
 * A socket stays in the network namespace where it was made, whoever holds it. The worker has threads and so
 * cannot enter a sandbox's, but the keeper that is process 1 there makes a socket and sends it out.
 */
#include "worker/launcher/sockets.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "kernelgate/memory.h"
#include "worker/launcher/internal.h"

struct socket_request {
    uv_poll_t poll;
    int reply_fd;
    int host_family; /* Set if the sandbox has the host's network, and the worker makes the socket itself. */
    socket_callback *callback;
    void *context;
};

int sandbox_check_sockets(const struct sandbox *sandbox, struct failure *failure)
{
    const struct tier *tier = sandbox->launcher->tier;
    if (tier->has_network)
        return 0;
    failure_set(failure, FAILURE_FORBIDDEN,
                "Ports need the bubblewrap sandbox. This session's is %s, where code cannot open sockets.",
                tier->name);
    return failure_hint(failure, "`kernelgate doctor` on the worker's host says what bubblewrap needs.");
}

static void on_closed(uv_handle_t *poll)
{
    free(poll->data);
}

void socket_request_cancel(struct socket_request *request)
{
    if (!request)
        return;
    uv_close((uv_handle_t *)&request->poll, on_closed);
    close(request->reply_fd);
}

/* The keeper sends an errno, and with 0 the socket. */
static int receive_socket(int reply_fd)
{
    int error = 0, fd = -1;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)];
    struct iovec part = {&error, sizeof error};
    struct msghdr message = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = control, .msg_controllen = CMSG_LEN(sizeof fd)};
    if (recvmsg(reply_fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) <= 0)
        return -ENETDOWN;
    const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (!header || header->cmsg_len != CMSG_LEN(sizeof fd))
        return error > 0 ? -error : -EMFILE;
    memcpy(&fd, CMSG_DATA(header), sizeof fd);
    return fd;
}

static int make_socket(int family)
{
    int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return fd >= 0 ? fd : -errno;
}

static void on_reply(uv_poll_t *poll, int status, int events)
{
    struct socket_request *request = poll->data;
    int fd = request->host_family ? make_socket(request->host_family) : receive_socket(request->reply_fd);
    socket_request_cancel(request);
    request->callback(request->context, fd);
}

struct socket_request *sandbox_open_socket(struct sandbox *sandbox, int family, socket_callback *callback,
                                           void *context)
{
    struct reports *keeper =
        nesting_root(sandbox)->container.reports; /* A live copy has its family's network. */
    bool is_inside = sandbox->launcher->tier->confines;
    int ends[2];
    if (!sandbox->built || (is_inside && !keeper)) {
        errno = ENETDOWN;
        return NULL;
    }
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return NULL;
    bool asked = !is_inside || reports_send(keeper, family == AF_INET6 ? '6' : '4', &ends[1], 1);
    int error = errno;
    close(ends[1]);
    if (!asked) {
        close(ends[0]);
        errno = error == EAGAIN || error == ETOOMANYREFS ? EAGAIN : ENETDOWN;
        return NULL;
    }
    struct socket_request *request = memory_new(sizeof *request);
    *request = (struct socket_request){.poll.data = request,
                                       .reply_fd = ends[0],
                                       .host_family = is_inside ? 0 : family,
                                       .callback = callback,
                                       .context = context};
    uv_poll_init(sandbox->launcher->loop, &request->poll, request->reply_fd);
    uv_poll_start(&request->poll, UV_READABLE, on_reply);
    return request;
}
