#include "worker/ports/dial.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernelgate/memory.h"
#include "worker/launcher/sockets.h"

enum {
    /* A server whose queue of connections is full lets new ones wait. */
    TIMEOUT_MS = 30000,
    RETRY_MS = 10
};

struct dial {
    struct sandbox *sandbox;
    int port, family;
    uv_timer_t timer;
    uint64_t deadline_ms;
    struct socket_request *request;
    int fd;
    uv_poll_t *poll; /* While `fd` is connecting. */
    dial_callback *callback;
    void *context;
};

static void free_data(uv_handle_t *handle)
{
    free(handle->data);
}

/* Gives the socket, or -1. */
static int take_socket(struct dial *dial)
{
    int fd = dial->fd;
    if (dial->poll) {
        dial->poll->data = dial->poll;
        uv_close((uv_handle_t *)dial->poll, free_data);
    }
    dial->poll = NULL;
    dial->fd = -1;
    return fd;
}

static void close_socket(struct dial *dial)
{
    if (dial->fd >= 0)
        close(take_socket(dial));
}

void dial_cancel(struct dial *dial)
{
    if (!dial)
        return;
    socket_request_cancel(dial->request);
    close_socket(dial);
    uv_close((uv_handle_t *)&dial->timer, free_data);
}

static void explain(const struct dial *dial, int error, struct failure *failure)
{
    if (error == EMFILE || error == ENFILE || error == ENOMEM || error == ENOBUFS) {
        failure_set(failure, FAILURE_NO_CAPACITY, "The worker cannot open another connection: %s.",
                    strerror(error));
    } else if (error == ETIMEDOUT) {
        failure_set(failure, FAILURE_UNAVAILABLE,
                    "The server on port %d of the session took no connection for %d seconds.", dial->port,
                    TIMEOUT_MS / 1000);
    } else {
        failure_set(failure, FAILURE_UNAVAILABLE, "Nothing is listening on port %d in the session.",
                    dial->port);
        failure_hint(failure, "Start a server there, on localhost or 0.0.0.0, and try again.");
    }
}

static void fail(struct dial *dial, int error)
{
    struct failure failure;
    explain(dial, error, &failure);
    dial_cancel(dial);
    dial->callback(dial->context, -1, &failure);
}

static void ask_for_socket(uv_timer_t *timer);

/* Node's servers, told to listen on `localhost`, often take only ::1. */
static void on_failed(struct dial *dial, int error)
{
    if (error != ECONNREFUSED || dial->family == AF_INET6) {
        fail(dial, error);
        return;
    }
    close_socket(dial);
    dial->family = AF_INET6;
    uv_timer_start(&dial->timer, ask_for_socket, 0, 0);
}

static void on_connected(uv_poll_t *poll, int status, int events)
{
    struct dial *dial = poll->data;
    int error = 0;
    getsockopt(dial->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    if (error != 0) {
        on_failed(dial, error);
        return;
    }
    int fd = take_socket(dial);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    dial_cancel(dial);
    dial->callback(dial->context, fd, NULL);
}

static int connect_to_loopback(const struct dial *dial)
{
    in_port_t port = htons((uint16_t)dial->port);
    struct sockaddr_in four = {AF_INET, port, {htonl(INADDR_LOOPBACK)}};
    struct sockaddr_in6 six = {AF_INET6, port, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    return dial->family == AF_INET ? connect(dial->fd, (struct sockaddr *)&four, sizeof four)
                                   : connect(dial->fd, (struct sockaddr *)&six, sizeof six);
}

static void on_socket(void *context, int fd)
{
    struct dial *dial = context;
    dial->request = NULL;
    if (fd < 0) {
        fail(dial, -fd);
        return;
    }
    dial->fd = fd;
    if (connect_to_loopback(dial) != 0 && errno != EINPROGRESS) {
        on_failed(dial, errno);
        return;
    }
    dial->poll = memory_new(sizeof *dial->poll);
    uv_poll_init(dial->timer.loop, dial->poll, fd);
    dial->poll->data = dial;
    uv_poll_start(dial->poll, UV_WRITABLE, on_connected);
}

static void on_timeout(uv_timer_t *timer)
{
    fail(timer->data, ETIMEDOUT);
}

static void ask_for_socket(uv_timer_t *timer)
{
    struct dial *dial = timer->data;
    uint64_t now_ms = uv_now(timer->loop);
    if (now_ms >= dial->deadline_ms)
        fail(dial, ETIMEDOUT);
    else if ((dial->request = sandbox_open_socket(dial->sandbox, dial->family, on_socket, dial)))
        uv_timer_start(timer, on_timeout, dial->deadline_ms - now_ms, 0);
    else if (errno == EAGAIN)
        uv_timer_start(timer, ask_for_socket, RETRY_MS, 0);
    else
        fail(dial, errno);
}

struct dial *dial_start(uv_loop_t *loop, struct sandbox *sandbox, int port, dial_callback *callback,
                        void *context)
{
    struct dial *dial = memory_new(sizeof *dial);
    *dial = (struct dial){.sandbox = sandbox,
                          .port = port,
                          .family = AF_INET,
                          .timer.data = dial,
                          .deadline_ms = uv_now(loop) + TIMEOUT_MS,
                          .fd = -1,
                          .callback = callback,
                          .context = context};
    uv_timer_init(loop, &dial->timer);
    uv_timer_start(&dial->timer, ask_for_socket, 0, 0);
    return dial;
}
