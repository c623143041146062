/*
 * What the server sends waits in Linux's buffer, and is read only as the stream has room for it. What the
 * server is slow to take waits here, a window at most.
 */
#include "worker/ports/relay.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "kernelgate/buffer.h"
#include "kernelgate/memory.h"
#include "kernelgate/requests.h"
#include "kernelgate/shares.h"
#include "worker/streams/accept.h"

enum {
    MAX_USER_UNSENT_BYTES = 64 << 20
};

struct relay {
    uv_poll_t poll;
    int fd;
    struct stream *stream;
    char user[ID_SIZE];
    size_t offered;       /* Bytes in the socket that the stream has been told of. */
    struct buffer unsent; /* To the socket. */
    struct holding unsent_share;
    void (*on_ended)(void *context);
    void *context;
};

static struct shares unsent_bytes;

static void on_poll_closed(uv_handle_t *poll)
{
    free(poll->data);
}

void relay_close(struct relay *relay, const struct failure *failure)
{
    stream_close(relay->stream, failure);
    holding_remove(&relay->unsent_share);
    buffer_free(&relay->unsent);
    uv_close((uv_handle_t *)&relay->poll, on_poll_closed);
    close(relay->fd);
}

static void end(struct relay *relay, const struct failure *failure)
{
    relay_close(relay, failure);
    relay->on_ended(relay->context);
}

static void end_reset(struct relay *relay)
{
    struct failure failure;
    failure_set(&failure, FAILURE_UNAVAILABLE, "The server in the session reset the connection.");
    end(relay, &failure);
}

static void on_poll(uv_poll_t *poll, int status, int events);

static void update_poll(struct relay *relay)
{
    int events = (relay->offered == 0 ? UV_READABLE : 0) | (relay->unsent.size > 0 ? UV_WRITABLE : 0);
    uv_poll_start(&relay->poll, events, on_poll);
}

/* A server may answer and close without reading all of a request. Then the rest is dropped. */
static void send_unsent(struct relay *relay)
{
    struct buffer *unsent = &relay->unsent;
    ssize_t sent = send(relay->fd, unsent->data, unsent->size, MSG_NOSIGNAL);
    if (sent >= 0 || errno != EAGAIN)
        buffer_consume(unsent, sent >= 0 ? (size_t)sent : unsent->size);
    holding_remove(&relay->unsent_share);
    if (unsent->size > 0) {
        shares_add(&unsent_bytes, &relay->unsent_share, relay->user, unsent->size);
        stream_pause(relay->stream);
    } else {
        buffer_free(unsent);
        stream_resume(relay->stream);
    }
}

static void offer_received(struct relay *relay)
{
    int waiting = 0;
    ioctl(relay->fd, FIONREAD, &waiting);
    relay->offered = MAX(relay->offered, (size_t)waiting);
    stream_offer(relay->stream, (int64_t)relay->offered);
}

static void pass_received(void *context)
{
    static char bytes[STREAM_FRAME_BYTES];
    struct relay *relay = context;
    offer_received(relay);
    for (size_t room; (room = stream_room(relay->stream)) > 0;) {
        ssize_t size = recv(relay->fd, bytes, room, 0);
        if (size <= 0) {
            end_reset(relay);
            return;
        }
        stream_write(relay->stream, 0, bytes, (size_t)size);
        relay->offered -= (size_t)size;
    }
    update_poll(relay);
}

/* After an error on the socket, what it had received can still be read. */
static void on_poll(uv_poll_t *poll, int status, int events)
{
    struct relay *relay = poll->data;
    if (relay->unsent.size > 0)
        send_unsent(relay);
    ssize_t size = recv(relay->fd, &(char){0}, 1, MSG_PEEK);
    if (size == 0)
        end(relay, NULL);
    else if (size < 0 && errno != EAGAIN)
        end_reset(relay);
    else
        pass_received(relay);
}

static void on_data(void *context, int tag, const char *data, size_t size)
{
    struct relay *relay = context;
    buffer_append(&relay->unsent, data, size);
    send_unsent(relay);
    if (relay->unsent.size == 0 || shares_have_room(&unsent_bytes, relay->user, 1, MAX_USER_UNSENT_BYTES)) {
        update_poll(relay);
        return;
    }
    struct failure failure;
    failure_set(&failure, FAILURE_RATE_LIMITED, "Too much is waiting for this user's servers to read it.");
    end(relay, &failure);
}

static void on_closed(void *context, const struct failure *failure)
{
    struct relay *relay = context;
    relay->stream = NULL;
    end(relay, NULL);
}

struct relay *relay_start(uv_loop_t *loop, struct call *call, int fd, void (*on_ended)(void *context),
                          void *context)
{
    static const struct stream_handlers handlers = {
        .on_data = on_data, .on_room = pass_received, .on_closed = on_closed};
    struct relay *relay = memory_new(sizeof *relay);
    *relay = (struct relay){.poll.data = relay, .fd = fd, .on_ended = on_ended, .context = context};
    snprintf(relay->user, sizeof relay->user, "%s", call_user(call));
    uv_poll_init(loop, &relay->poll, fd);
    if (call->payload_size > 0)
        buffer_append(&relay->unsent, call->payload, call->payload_size);
    relay->stream = call_accept_stream(call, json_object(), NULL, 0, &handlers, relay);
    if (relay->unsent.size > 0)
        send_unsent(relay);
    update_poll(relay);
    return relay;
}
