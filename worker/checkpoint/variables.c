#include "worker/checkpoint/variables.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>
#include <uv.h>

#include "kernelgate/memory.h"

enum {
    STOP_CHECK_MS = 100,
    BYTES_PER_EXTRA_MS = 10000,
    /* A kernel's pieces are larger than this on average. Tiny ones would cost the worker far more than they
     * count towards store.max_variables_mb. */
    MEAN_PIECE_MIN_BYTES = 4096,
    SMALL_PIECES_MAX = 1000,
};

/* The time limit covers all waits together. Otherwise a kernel could restart it by sending a byte. */
static int await_kernel(struct step *step, short events)
{
    while (step->kernel_waited_ms < step->kernel_timeout_ms + step->variables_bytes / BYTES_PER_EXTRA_MS) {
        if (pool_check_stop(&step->pool) != 0)
            return step->failure.code;
        uint64_t start_ms = uv_hrtime() / 1000000;
        int ready = poll(&(struct pollfd){step->pipe, events}, 1, STOP_CHECK_MS);
        step->kernel_waited_ms += (int64_t)(uv_hrtime() / 1000000 - start_ms);
        if (ready > 0)
            return 0;
    }
    step->kernel_silent = true;
    failure_set(&step->failure, FAILURE_CONFLICT, "The kernel did not finish with its variables in %g s.",
                (double)step->kernel_timeout_ms / 1000);
    return failure_hint(&step->failure,
                        "An object's own pickling code may be stuck. The limit is store.kernel_timeout_s.");
}

/* Closing the pipe can make the kernel's query fail too. Note first whether the step failed by itself, so
 * that the user is told the real cause. */
void variables_close(struct step *step)
{
    step->failed_first = step->failure.code && !step->stop;
    close(step->pipe);
    step->pipe = -1;
}

static bool send_all(struct step *step, const char *data, size_t size)
{
    while (size > 0) {
        ssize_t count = write(step->pipe, data, size);
        if (count < 0 && (errno != EAGAIN || await_kernel(step, POLLOUT) != 0))
            return false;
        count = count > 0 ? count : 0;
        data += count;
        size -= count;
    }
    return true;
}

bool variables_feed(struct step *step, const void *data, size_t size)
{
    step->variables_bytes += (int64_t)size;
    return send_all(step, data, size);
}

/* Fewer than `size` bytes at the end, and on failure. The kernel's reply says whether that was all. */
static size_t receive(struct step *step, void *data, size_t size)
{
    size_t done = 0;
    while (done < size) {
        ssize_t count = read(step->pipe, (char *)data + done, size - done);
        if (count == 0 || (count < 0 && (errno != EAGAIN || await_kernel(step, POLLIN) != 0)))
            break;
        done += count > 0 ? count : 0;
    }
    return done;
}

static int count_received(struct step *step, size_t size)
{
    step->variables_bytes += (int64_t)size;
    if (step->variables_bytes <= step->max_variables_bytes)
        return step->failure.code;
    failure_set(&step->failure, FAILURE_TOO_LARGE, "The variables take up more than %lld MB.",
                (long long)step->max_variables_bytes / 1000000);
    return failure_hint(&step->failure, "Delete some, or ask the operator to raise store.max_variables_mb.");
}

int variables_receive_whole(struct step *step, struct part *part)
{
    for (;;) {
        size_t size;
        void *room = part_room(part, &size);
        size_t count = receive(step, room, size);
        if (count_received(step, count) != 0 || part_advance(part, count) != 0 || count < size)
            return step->failure.code;
    }
}

static bool tell_stored(struct step *step, const struct writer *writer)
{
    struct buffer message = {0};
    put_number(&message, writer->seed, 8);
    put_number(&message, writer->usable.count, 4);
    for (size_t i = 0; i < writer->usable.count; i++)
        buffer_append(&message, map_at(&writer->usable, i), sizeof(struct digest));
    bool told = send_all(step, message.data, message.size);
    buffer_free(&message);
    return told;
}

static bool refuse(struct step *step, const char *what)
{
    failure_set(&step->failure, FAILURE_CONFLICT, "The kernel sent %s in place of its variables.", what);
    return false;
}

/*
 * A piece comes as its size and its bytes, or as a size of 0 and its digest. The worker makes the digest of
 * whatever it stores, and looks only in this session's pool, so a kernel that lies misleads only itself.
 */
static bool receive_piece(struct step *step, struct writer *writer, char *bytes, struct piece *piece)
{
    if (receive(step, bytes, 4) < 4)
        return false;
    size_t size = take_number(&(struct cursor){bytes, 4}, 4);
    if (size > PIECE_MAX_BYTES)
        return refuse(step, "a piece that is too large");
    if (size > 0)
        return receive(step, bytes, size) == size && writer_put(writer, bytes, size, piece) == 0;
    if (receive(step, bytes, sizeof piece->digest) < sizeof piece->digest)
        return false;
    const struct piece *stored = map_find(&writer->usable, bytes);
    if (!stored)
        return refuse(step, "the digest of a piece that is not stored");
    *piece = *stored;
    return pool_check_stop(&step->pool) == 0;
}

int variables_receive_pieces(struct step *step, struct writer *writer)
{
    char *bytes = memory_new(PIECE_MAX_BYTES);
    struct extent extent = {0}; /* With no offset, so that a piece that merely moves keeps its record. */
    bool more = tell_stored(step, writer);
    for (int64_t count = 0; more && receive_piece(step, writer, bytes, &extent.piece); count++) {
        if (count > SMALL_PIECES_MAX + step->variables_bytes / MEAN_PIECE_MIN_BYTES)
            more = refuse(step, "too many small pieces");
        else
            more = count_received(step, extent.piece.size) == 0 && writer_add_extent(writer, &extent) == 0;
    }
    free(bytes);
    return step->failure.code;
}
