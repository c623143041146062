/* One socket's messages, in and out, and its end. */
#include <assert.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

#include "gateway/websocket/internal.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/offload.h"
#include "kernelgate/text.h"

enum {
    BEHIND_BYTES = 512 * 1024,
    /* With this much unsent, stop reading requests: each would add another reply. */
    FAR_BEHIND_BYTES = 4 * 1024 * 1024,
    MAX_QUEUED_BYTES = 256 * 1024 * 1024,
    /* So that one fast reader cannot keep the loop to itself. */
    BYTES_PER_TURN = 1024 * 1024,
    MESSAGES_PER_TURN = 256,
    MAX_SILENT_INTERVALS = 3,
    SMALL_QUEUE_BYTES = 16 * 1024,
    FINAL_TEXT_FRAME = 0x81,
    FINAL_BINARY_FRAME = 0x82,
    FINAL_CLOSE_FRAME = 0x88,
    TWO_BYTE_LENGTH = 126, /* In a frame's head, it says that one follows. */
    CLOSE_FRAME_SIZE = 4 + CLOSE_REASON_SIZE,
};

struct outgoing {
    STAILQ_ENTRY(outgoing) link;
    size_t size, sent;
    bool binary;
    struct buffer bytes; /* LWS_PRE bytes for the frame's header, then the message. */
};

struct parsing {
    struct offload offload;
    struct websocket *socket; /* NULL if it has closed meanwhile. */
    const struct websocket_handlers *handlers;
    struct buffer bytes;
    bool binary, is_bad_text;
    json_t *message;
    struct failure failure;
};

static void on_later(struct deferred *deferred);

static void act_later(struct websocket *socket)
{
    deferred_start(socket->server->gateway->loop, &socket->later, on_later);
}

static bool should_be_deaf(const struct websocket *socket)
{
    /* A closing socket must hear the peer's goodbye. */
    return socket->close_code == 0 &&
           (socket->paused || socket->held || socket->parsing || socket->queued_bytes > FAR_BEHIND_BYTES);
}

static void update_hearing(struct websocket *socket)
{
    bool input_stopped = should_be_deaf(socket);
    if (input_stopped != socket->input_stopped)
        lws_rx_flow_control(socket->wsi, !input_stopped);
    /* Wake libwebsockets, or it keeps what it buffered during the pause until more arrives. */
    if (socket->input_stopped && !input_stopped)
        lws_cancel_service(socket->server->context);
    socket->input_stopped = input_stopped;
}

static void on_later(struct deferred *deferred)
{
    struct websocket *socket = CONTAINER_OF(deferred, struct websocket, later);
    struct lws_context *context = socket->server->context;
    socket->held = false;
    update_hearing(socket);
    if (!socket->dropped)
        return;
    shutdown(lws_get_socket_fd(socket->wsi), SHUT_RDWR);
    lws_set_timeout(socket->wsi, PENDING_TIMEOUT_USER_OK, LWS_TO_KILL_SYNC);
    lws_cancel_service(context);
}

void websocket_hold(struct websocket *socket)
{
    socket->held = true;
    update_hearing(socket);
    act_later(socket);
}

void websocket_pause(struct websocket *socket)
{
    socket->paused = true;
    if (socket->wsi)
        update_hearing(socket);
}

void websocket_resume(struct websocket *socket)
{
    socket->paused = false;
    if (socket->wsi && socket->input_stopped)
        act_later(socket);
}

void websocket_close(struct websocket *socket, int code, const char *reason)
{
    if (socket->close_code != 0 || !socket->wsi)
        return;
    socket->close_code = code;
    size_t length = reason ? strnlen(reason, CLOSE_REASON_SIZE - 1) : 0;
    if (length > 0)
        memcpy(socket->close_reason, reason, utf8_whole_length(reason, length));
    lws_callback_on_writable(socket->wsi);
    act_later(socket);
}

static void drop(struct websocket *socket)
{
    socket->dropped = true;
    socket->close_code = CLOSE_POLICY;
    act_later(socket);
}

const struct caller *websocket_caller(const struct websocket *socket)
{
    return &socket->caller;
}

static void drop_first_message(struct websocket *socket)
{
    struct outgoing *message = STAILQ_FIRST(&socket->queue);
    STAILQ_REMOVE_HEAD(&socket->queue, link);
    socket->queued_bytes -= sizeof *message + message->size;
    buffer_free(&message->bytes);
    free(message);
}

static size_t put_frame(const struct outgoing *message, unsigned char *out)
{
    size_t head = message->size < TWO_BYTE_LENGTH ? 2 : 4;
    out[0] = message->binary ? FINAL_BINARY_FRAME : FINAL_TEXT_FRAME;
    out[1] = head == 2 ? (unsigned char)message->size : TWO_BYTE_LENGTH;
    if (head == 4) {
        out[2] = (unsigned char)(message->size >> 8);
        out[3] = (unsigned char)message->size;
    }
    memcpy(out + head, message->bytes.data + LWS_PRE, message->size);
    return head + message->size;
}

/*
 * Writes a turn's messages with one system call, if they are small. Waiting until libwebsockets says that the
 * socket is writable, and giving it each by itself, would take eleven for a cell through Jupyter's door.
 */
static void flush(struct deferred *deferred)
{
    struct websocket *socket = CONTAINER_OF(deferred, struct websocket, flushing);
    if (socket->dropped || STAILQ_EMPTY(&socket->queue))
        return;
    if (socket->queued_bytes > SMALL_QUEUE_BYTES || socket->blocked || socket->behind ||
        socket->close_code != 0 || lws_partial_buffered(socket->wsi)) {
        lws_callback_on_writable(socket->wsi);
        return;
    }
    unsigned char
        space[LWS_PRE + SMALL_QUEUE_BYTES]; /* A frame's head is smaller than a `struct outgoing`. */
    size_t size = 0;
    for (; !STAILQ_EMPTY(&socket->queue); drop_first_message(socket))
        size += put_frame(STAILQ_FIRST(&socket->queue), space + LWS_PRE + size);
    if (lws_write(socket->wsi, space + LWS_PRE, size, LWS_WRITE_RAW) < 0) {
        drop(socket);
        return;
    }
    socket->blocked = lws_partial_buffered(socket->wsi);
    if (socket->blocked)
        lws_callback_on_writable(socket->wsi);
}

struct buffer websocket_begin_message(size_t expected_size)
{
    struct buffer message = {0};
    buffer_reserve(&message, LWS_PRE + expected_size);
    buffer_commit(&message, LWS_PRE);
    return message;
}

bool websocket_send_message(struct websocket *socket, struct buffer message, bool binary)
{
    if (socket->close_code == 0 && socket->wsi && socket->queued_bytes > MAX_QUEUED_BYTES)
        drop(socket);
    if (socket->close_code != 0 || !socket->wsi) {
        buffer_free(&message);
        return false;
    }
    struct outgoing *outgoing = memory_new(sizeof *outgoing);
    *outgoing = (struct outgoing){.size = message.size - LWS_PRE, .binary = binary, .bytes = message};
    if (STAILQ_EMPTY(&socket->queue))
        deferred_start(socket->server->gateway->loop, &socket->flushing, flush);
    STAILQ_INSERT_TAIL(&socket->queue, outgoing, link);
    holding_renew(&socket->seat.holding);
    socket->queued_bytes += sizeof *outgoing + outgoing->size;
    socket->behind |= socket->queued_bytes > BEHIND_BYTES;
    if (should_be_deaf(socket))
        update_hearing(socket);
    return !socket->behind;
}

static bool send_copy(struct websocket *socket, const void *data, size_t size, bool binary)
{
    struct buffer message = websocket_begin_message(size);
    buffer_append(&message, data, size);
    return websocket_send_message(socket, message, binary);
}

bool websocket_send_text(struct websocket *socket, const char *data, size_t size)
{
    return send_copy(socket, data, size, false);
}

bool websocket_send_binary(struct websocket *socket, const void *data, size_t size)
{
    return send_copy(socket, data, size, true);
}

bool websocket_send_json(struct websocket *socket, json_t *message)
{
    struct buffer text = websocket_begin_message(0);
    json_append(&text, message);
    json_decref(message);
    return websocket_send_message(socket, text, false);
}

/* Returns the bytes written, or -1. A long message goes in fragments, so that libwebsockets copies little. */
static ssize_t write_fragment(struct websocket *socket)
{
    struct outgoing *message = STAILQ_FIRST(&socket->queue);
    size_t left = message->size - message->sent;
    size_t size = left < WEBSOCKET_FRAGMENT_BYTES ? left : WEBSOCKET_FRAGMENT_BYTES;
    int flags = lws_write_ws_flags(message->binary ? LWS_WRITE_BINARY : LWS_WRITE_TEXT, message->sent == 0,
                                   size == left);
    unsigned char *fragment = (unsigned char *)message->bytes.data + LWS_PRE + message->sent;
    if (lws_write(socket->wsi, fragment, size, flags) < 0)
        return -1;
    message->sent += size;
    if (size == left)
        drop_first_message(socket);
    return (ssize_t)size;
}

static void set_cork(struct websocket *socket, int corked)
{
    setsockopt(lws_get_socket_fd(socket->wsi), IPPROTO_TCP, TCP_CORK, &corked, sizeof corked);
}

static int write_queued(struct websocket *socket)
{
    /* Several messages leave as one packet, and wake their reader once. */
    bool several = !STAILQ_EMPTY(&socket->queue) && STAILQ_NEXT(STAILQ_FIRST(&socket->queue), link);
    if (several)
        set_cork(socket, 1);
    size_t written = 0;
    for (int i = 0; i < MESSAGES_PER_TURN && written < BYTES_PER_TURN; i++) {
        if (STAILQ_EMPTY(&socket->queue) || lws_partial_buffered(socket->wsi))
            break;
        ssize_t size = write_fragment(socket);
        if (size < 0)
            return -1;
        written += (size_t)size;
    }
    if (several)
        set_cork(socket, 0);
    return 0;
}

/* libwebsockets has no public call that only writes a close frame. Returns the frame's size. */
static size_t make_close_frame(const struct websocket *socket, unsigned char frame[CLOSE_FRAME_SIZE])
{
    size_t length = strlen(socket->close_reason);
    frame[0] = FINAL_CLOSE_FRAME;
    frame[1] = (unsigned char)(2 + length);
    frame[2] = (unsigned char)(socket->close_code >> 8);
    frame[3] = (unsigned char)socket->close_code;
    memcpy(frame + 4, socket->close_reason, CLOSE_REASON_SIZE);
    return 4 + length;
}

/*
 * Sends the close frame and, once that has left, ends our half of the connection; the peer ends the other.
 * libwebsockets' own way loses the frame under libuv, and takes quadratic time when thousands close at once.
 */
static int say_goodbye(struct websocket *socket)
{
    if (socket->said_goodbye)
        return shutdown(lws_get_socket_fd(socket->wsi), SHUT_WR);
    unsigned char space[LWS_PRE + CLOSE_FRAME_SIZE];
    size_t size = make_close_frame(socket, space + LWS_PRE);
    socket->said_goodbye = true;
    lws_callback_on_writable(socket->wsi);
    return lws_write(socket->wsi, space + LWS_PRE, size, LWS_WRITE_RAW) < 0 ? -1 : 0;
}

/* The client is told why if that can be done at once, but must not be able to keep the descriptor. */
void websocket_on_unseated(struct http_seat *seat, const char *reason)
{
    struct websocket *socket = CONTAINER_OF(seat, struct websocket, seat);
    websocket_close(socket, CLOSE_TRY_LATER, reason);
    if (!socket->said_goodbye && !socket->dropped && !lws_partial_buffered(socket->wsi)) {
        unsigned char frame[CLOSE_FRAME_SIZE];
        send(lws_get_socket_fd(socket->wsi), frame, make_close_frame(socket, frame), MSG_DONTWAIT);
    }
    drop(socket);
}

int websocket_on_writable(struct websocket *socket)
{
    if (socket->dropped)
        return 0;
    /* A slow reader's pong waits behind all that it has yet to read, but it has just shown that it is there.
     */
    if (socket->blocked)
        socket->silent_intervals = 0;
    if (socket->close_code != 0 && STAILQ_EMPTY(&socket->queue))
        return say_goodbye(socket);

    if (socket->ping_due) {
        /* The ping carries one byte, because libwebsockets does not report an empty pong. */
        unsigned char ping[LWS_PRE + 1] = {0};
        socket->ping_due = false;
        if (lws_write(socket->wsi, ping + LWS_PRE, 1, LWS_WRITE_PING) < 0)
            return -1;
    }
    if (write_queued(socket) < 0)
        return -1;
    socket->blocked = lws_partial_buffered(socket->wsi) || !STAILQ_EMPTY(&socket->queue);
    if (socket->blocked || socket->close_code != 0)
        lws_callback_on_writable(socket->wsi);
    if (socket->input_stopped && !should_be_deaf(socket))
        act_later(socket);

    if (socket->behind && STAILQ_EMPTY(&socket->queue) && socket->close_code == 0) {
        socket->behind = false;
        if (socket->handlers->on_drain)
            socket->handlers->on_drain(socket->arg);
    }
    return 0;
}

static void parse(struct offload *offload)
{
    struct parsing *parsing = CONTAINER_OF(offload, struct parsing, offload);
    const char *data = parsing->bytes.size > 0 ? parsing->bytes.data : "";
    parsing->is_bad_text = !parsing->binary && !utf8_is_valid(data, parsing->bytes.size);
    if (!parsing->is_bad_text)
        parsing->message =
            parsing->handlers->parse(data, parsing->bytes.size, parsing->binary, &parsing->failure);
}

static void on_parsed(struct offload *offload)
{
    struct parsing *parsing = CONTAINER_OF(offload, struct parsing, offload);
    struct websocket *socket = parsing->socket;
    size_t size = parsing->bytes.size;
    buffer_free(&parsing->bytes);
    if (socket && socket->parsing) {
        socket->parsing = NULL;
        act_later(socket);
    }
    if (socket && parsing->is_bad_text)
        websocket_close(socket, CLOSE_NOT_UTF8, "A text message must be UTF-8.");
    else if (socket && socket->close_code == 0)
        socket->handlers->on_message(socket->arg, parsing->message, size,
                                     parsing->message ? NULL : &parsing->failure);
    json_decref(parsing->message);
    free(parsing);
}

static void take_message(struct websocket *socket, bool binary)
{
    assert(!socket->parsing);
    struct parsing *parsing = memory_new(sizeof *parsing);
    *parsing = (struct parsing){.offload = {parse, on_parsed},
                                .socket = socket,
                                .handlers = socket->handlers,
                                .bytes = socket->incoming,
                                .binary = binary};
    socket->incoming = (struct buffer){0};
    if (offload_run(socket->server->gateway->loop, &parsing->offload, parsing->bytes.size)) {
        socket->parsing = parsing;
        update_hearing(socket);
    }
}

int websocket_on_receive(struct websocket *socket, const char *data, size_t size)
{
    if (socket->close_code != 0)
        return 0;
    socket->silent_intervals = 0;
    holding_renew(&socket->seat.holding);
    size_t limit =
        socket->handlers->max_message_bytes != 0 ? socket->handlers->max_message_bytes : REQUEST_MAX_BYTES;
    if (socket->incoming.size + size + lws_remaining_packet_payload(socket->wsi) > limit) {
        char *reason = text_format("A message may hold at most %zu bytes.", limit);
        websocket_close(socket, CLOSE_TOO_LARGE, reason);
        free(reason);
        buffer_free(&socket->incoming);
        return 0;
    }
    if (size > 0)
        buffer_append(&socket->incoming, data, size);
    if (lws_is_final_fragment(socket->wsi))
        take_message(socket, lws_frame_is_binary(socket->wsi));
    return 0;
}

/* Linux reports room to write only once a third of its buffer is free, which can take a slow reader minutes.
 */
static bool is_reading_backlog(struct websocket *socket)
{
    int before = socket->unsent_bytes;
    ioctl(lws_get_socket_fd(socket->wsi), SIOCOUTQ, &socket->unsent_bytes);
    return socket->unsent_bytes > 0 && socket->unsent_bytes < before;
}

void websocket_on_ping_interval(struct websocket *socket)
{
    /* While the door holds messages back, pongs wait among them. */
    if (is_reading_backlog(socket) || ((socket->paused || socket->parsing) && socket->close_code == 0))
        socket->silent_intervals = 0;
    if (++socket->silent_intervals > MAX_SILENT_INTERVALS) {
        drop(socket);
    } else if (socket->close_code == 0) {
        socket->ping_due = true;
        lws_callback_on_writable(socket->wsi);
    }
}

void websocket_on_closed(struct websocket *socket)
{
    struct websocket_server *server = socket->server;
    socket->wsi = NULL;
    if (socket->parsing)
        socket->parsing->socket = NULL;
    deferred_cancel(&socket->later);
    deferred_cancel(&socket->flushing);
    /* A failed adoption is handled by websocket_accept, which is still running. */
    if (socket == server->adopting)
        return;

    LIST_REMOVE(socket, link);
    holding_remove(&socket->seat.holding);
    server->gateway->connections--;
    auth_unwatch(&socket->token_watch);
    socket->handlers->on_close(socket->arg);
    while (!STAILQ_EMPTY(&socket->queue))
        drop_first_message(socket);
    buffer_free(&socket->incoming);
    free(socket);
}
