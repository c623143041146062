/*
 * A client that has stopped sending may have left, or may still wait for its reply. TCP tells them apart only
 * when something is sent: one that has left resets the connection. So a byte or two go out early.
 */
#include <string.h>
#include <sys/param.h>

#include "gateway/http/internal.h"

enum {
    MIN_CHECK_MS = 10,
    MAX_CHECK_MS = 5000
};

/* Sends nothing if output will be on its way as soon as the handler has it. */
static void send_probe(struct connection *connection)
{
    struct exchange *exchange = connection->exchange;
    if (!exchange->begun) {
        /* Whatever the reply will be, its status line starts with this. */
        uv_buf_t first = uv_buf_init((char *)"H", 1);
        connection->sent_early = uv_try_write((uv_stream_t *)&connection->socket, &first, 1) == 1;
    } else if (exchange->filler) {
        http_write(&exchange->request, exchange->filler, strlen(exchange->filler));
    }
}

bool half_close_has_left(struct connection *connection, uint64_t now_ms)
{
    if (connection->exchange->relayed && connection->probed_at_ms == 0)
        return true;
    /* A write that is under way may have been read before the client left, so it is no probe. */
    if (connection->probed_at_ms == 0 && connection->output.size == 0 && connection->writing.size == 0) {
        connection->probed_at_ms = now_ms;
        send_probe(connection);
    }
    uv_os_fd_t descriptor = -1;
    int error = 0;
    uv_fileno((const uv_handle_t *)&connection->socket, &descriptor);
    getsockopt(descriptor, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    return error != 0;
}

uint64_t half_close_next_check_ms(const struct connection *connection, uint64_t now_ms)
{
    return now_ms + MIN(MAX_CHECK_MS, MIN_CHECK_MS + now_ms - connection->probed_at_ms);
}
