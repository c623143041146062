/* Makes sockets in the sandbox's network for the worker; see worker/launcher/sockets.c. */
#include "keeper.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static void send_socket(int reply_fd, int family)
{
    int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK, 0);
    int error = fd < 0 ? errno : 0;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)] = {0};
    struct cmsghdr *header = (struct cmsghdr *)control;
    *header =
        (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(header), &fd, sizeof fd);
    struct iovec part = {&error, sizeof error};
    struct msghdr message = {.msg_iov = &part,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = fd < 0 ? 0 : sizeof control};
    sendmsg(reply_fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (fd >= 0)
        close(fd);
}

void sockets_serve(void)
{
    for (;;) {
        char version;
        int reply_fd;
        _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof reply_fd)];
        struct iovec part = {&version, 1};
        struct msghdr message = {
            .msg_iov = &part, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
        ssize_t size = recvmsg(WORKER_FD, &message, 0);
        if (size == 0 || (size < 0 && errno != EINTR))
            return;
        const struct cmsghdr *header = size > 0 ? CMSG_FIRSTHDR(&message) : NULL;
        if (!header || header->cmsg_len != CMSG_LEN(sizeof reply_fd))
            continue;
        memcpy(&reply_fd, CMSG_DATA(header), sizeof reply_fd);
        send_socket(reply_fd, version == '6' ? AF_INET6 : AF_INET);
        close(reply_fd);
    }
}
