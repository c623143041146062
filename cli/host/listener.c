#include "cli/host/listener.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "kernelgate/memory.h"
#include "kernelgate/text.h"

/* -1 unless all of `text` is a number up to 65535. */
static int small_number(const char *text)
{
    size_t digits = strspn(text, "0123456789");
    long number = digits > 0 && digits <= 5 && text[digits] == '\0' ? strtol(text, NULL, 10) : -1;
    return number <= 65535 ? (int)number : -1;
}

static int listen_on(const struct addrinfo *address)
{
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(fd, address->ai_addr, address->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0)
        return fd;
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

static int open_address(const char *address, struct failure *failure)
{
    const char *colon = strrchr(address, ':');
    if (!colon || colon == address || small_number(colon + 1) < 0) {
        failure_set(failure, FAILURE_BAD_REQUEST,
                    "gateway.listen (--listen) must be HOST:PORT, as in 127.0.0.1:8787, not `%s`.", address);
        return -1;
    }
    int brackets = address[0] == '[' && colon[-1] == ']';
    char *host = memory_copy(address + brackets, colon - address - 2 * brackets);
    struct addrinfo *found = NULL;
    int cause = getaddrinfo(host, colon + 1, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    free(host);
    int fd = cause == 0 ? listen_on(found) : -1;
    if (fd < 0)
        failure_set(failure, FAILURE_UNAVAILABLE,
                    "Cannot listen on %s (%s): choose another address with --listen HOST:PORT.", address,
                    cause != 0 ? gai_strerror(cause) : strerror(errno));
    if (found)
        freeaddrinfo(found);
    return fd;
}

int listener_open(struct settings *settings, struct failure *failure)
{
    const char *address = settings_text(settings, "gateway.listen");
    if (text_starts_with(address, "fd:") && small_number(address + 3) >= 0)
        return small_number(address + 3);
    int fd = open_address(address, failure);
    if (fd >= 0) {
        char inherited[16];
        snprintf(inherited, sizeof inherited, "fd:%d", fd);
        settings_set(settings, "gateway.listen", inherited, failure);
    }
    return fd;
}

char *listener_url(int fd)
{
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof address;
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
    if (getsockname(fd, (struct sockaddr *)&address, &size) == 0)
        getnameinfo((struct sockaddr *)&address, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV);
    if (address.ss_family == AF_INET6)
        return text_format("http://[%s]:%s", text_equal(host, "::") ? "::1" : host, port);
    return text_format("http://%s:%s", text_equal(host, "0.0.0.0") ? "127.0.0.1" : host, port);
}
