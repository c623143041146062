#include "worker/link/pipes.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/launcher/polled_fd.h"

enum {
    READ_BYTES = 1 << 20, /* The most that an ordinary user can make a pipe hold, so one read empties it. */
    CALM_PIPE_BYTES = 1 << 16,
    FLOOD_PIPE_BYTES = 1 << 18, /* Only in a flood, as Linux limits the total size of a user's pipes. */
    MAX_HELD_BYTES = 4096,
    MAX_PIECE_BYTES = 125000, /* Other sessions' events wait behind each piece. */
    HOLD_MS = 10,
    FLOOD_GAP_MS = 3, /* Reads closer together than this make a streak. */
    FLOOD_STREAK = 4,
    MAX_REST_MS = 8,
};

struct source {
    struct pipes *pipes;
    struct polled_fd *polled; /* NULL after end of file. */
    char cut[4];              /* The start of a character whose end has not come. */
    size_t cut_size;
    bool enlarged;
};

struct pipes {
    uv_timer_t timer;
    pipes_callback *callback;
    void *context;
    struct source sources[2];
    enum link_stream current;
    struct buffer held; /* Valid text of the current stream. */
    unsigned streak;    /* How many reads in a row came close together. */
    uint64_t streak_until_ms;
    bool resting; /* The current stream is in a flood, and is left to fill until the timer fires. */
    bool paused, closed;
};

static void update_polling(struct pipes *pipes)
{
    for (enum link_stream stream = LINK_STDOUT; stream <= LINK_STDERR; stream++) {
        bool idle = pipes->paused || (pipes->resting && stream == pipes->current);
        polled_fd_await(pipes->sources[stream].polled, idle ? 0 : UV_READABLE);
    }
}

static void deliver(struct pipes *pipes)
{
    struct buffer text = pipes->held;
    pipes->held = (struct buffer){0};
    for (size_t at = 0, size; at < text.size && !pipes->closed; at += size) {
        size = utf8_whole_length(text.data + at, MIN(text.size - at, MAX_PIECE_BYTES));
        pipes->callback(pipes->context, pipes->current, text.data + at, size);
    }
    buffer_free(&text);
}

static void hold(struct pipes *pipes, enum link_stream stream, const char *data, size_t size)
{
    if (stream != pipes->current) {
        deliver(pipes);
        pipes->current = stream;
        pipes->streak = 0;
    }
    utf8_append_repaired(&pipes->held, data, size);
}

/* Returns how many bytes there were. */
static size_t read_source(struct pipes *pipes, enum link_stream stream)
{
    static char spaces[2][READ_BYTES + sizeof(pipes->sources->cut)]; /* The loop has one thread. */
    struct source *source = &pipes->sources[stream];
    char *space = spaces[stream];
    if (!source->polled)
        return 0;
    ssize_t got = read(source->polled->fd, space + source->cut_size, READ_BYTES);
    if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR)) {
        polled_fd_close(source->polled);
        source->polled = NULL;
    }
    if (got <= 0)
        return 0;
    memcpy(space, source->cut, source->cut_size);
    size_t size = source->cut_size + got, whole = utf8_whole_length(space, size);
    source->cut_size = size - whole;
    memcpy(source->cut, space + whole, source->cut_size);
    hold(pipes, stream, space, whole);
    return got;
}

static void resize(struct source *source, bool enlarged)
{
    if (source->polled && source->enlarged != enlarged)
        fcntl(source->polled->fd, F_SETPIPE_SZ, enlarged ? FLOOD_PIPE_BYTES : CALM_PIPE_BYTES);
    source->enlarged = enlarged;
}

static void on_timer(uv_timer_t *timer);

/* Decides, after a read of `size` bytes, what goes out now and when to read next. */
static void pace(struct pipes *pipes, size_t size)
{
    if (pipes->closed)
        return;
    uint64_t now_ms = uv_now(pipes->timer.loop), rest_ms = 0;
    pipes->streak = size && now_ms <= pipes->streak_until_ms ? pipes->streak + 1 : 0;
    if (size >= CALM_PIPE_BYTES / 2 || pipes->streak >= 2 * FLOOD_STREAK)
        resize(&pipes->sources[pipes->current], true);
    /* A writer this fast would fill the pipe in a long rest, and then stand still. */
    if (size >= CALM_PIPE_BYTES && pipes->streak > FLOOD_STREAK)
        pipes->streak = MAX(MIN(pipes->streak, MAX_REST_MS * FLOOD_STREAK) / 2, FLOOD_STREAK);
    /* Resting joins small writes into one read. Reads that are large already would gain nothing. */
    if (pipes->streak >= FLOOD_STREAK && size < CALM_PIPE_BYTES)
        rest_ms = pipes->streak / FLOOD_STREAK < MAX_REST_MS ? pipes->streak / FLOOD_STREAK : MAX_REST_MS;
    pipes->streak_until_ms = now_ms + rest_ms + FLOOD_GAP_MS;

    const struct buffer *held = &pipes->held;
    bool waits =
        !rest_ms && size && held->size && held->size < MAX_HELD_BYTES && held->data[held->size - 1] != '\n';
    if (rest_ms)
        uv_timer_start(&pipes->timer, on_timer, rest_ms, 0);
    else if (!waits)
        uv_timer_stop(&pipes->timer);
    else if (pipes->resting || !uv_is_active((uv_handle_t *)&pipes->timer))
        uv_timer_start(&pipes->timer, on_timer, HOLD_MS, 0);
    pipes->resting = rest_ms > 0;
    update_polling(pipes);
    if (!waits)
        deliver(pipes);
}

static void on_timer(uv_timer_t *timer)
{
    struct pipes *pipes = CONTAINER_OF(timer, struct pipes, timer);
    pace(pipes, pipes->resting && !pipes->paused ? read_source(pipes, pipes->current) : 0);
}

static void on_readable(void *context, int events)
{
    struct source *source = context;
    struct pipes *pipes = source->pipes;
    enum link_stream stream = source == pipes->sources ? LINK_STDOUT : LINK_STDERR;
    if (stream != pipes->current)
        read_source(pipes, pipes->current); /* If it was left to fill, its text is older and goes first. */
    pace(pipes, read_source(pipes, stream));
}

struct pipes *pipes_open(uv_loop_t *loop, int stdout_fd, int stderr_fd, pipes_callback *callback,
                         void *context)
{
    struct pipes *pipes = memory_new(sizeof(*pipes));
    pipes->callback = callback;
    pipes->context = context;
    uv_timer_init(loop, &pipes->timer);
    const int fds[] = {[LINK_STDOUT] = stdout_fd, [LINK_STDERR] = stderr_fd};
    for (size_t i = 0; i < COUNT_OF(fds); i++) {
        pipes->sources[i].pipes = pipes;
        pipes->sources[i].polled = polled_fd_open(loop, fds[i], on_readable, &pipes->sources[i]);
    }
    update_polling(pipes);
    return pipes;
}

static void on_closed(uv_handle_t *handle)
{
    struct pipes *pipes = CONTAINER_OF(handle, struct pipes, timer);
    buffer_free(&pipes->held);
    free(pipes);
}

void pipes_close(struct pipes *pipes)
{
    assert(!pipes->closed);
    pipes->closed = true;
    for (size_t i = 0; i < COUNT_OF(pipes->sources); i++) {
        polled_fd_close(pipes->sources[i].polled);
        pipes->sources[i].polled = NULL;
    }
    uv_close((uv_handle_t *)&pipes->timer, on_closed);
}

void pipes_pause(struct pipes *pipes, bool paused)
{
    pipes->paused = paused;
    update_polling(pipes);
}

void pipes_drain(struct pipes *pipes)
{
    enum link_stream first = pipes->current;
    read_source(pipes, first);
    read_source(pipes, first == LINK_STDOUT ? LINK_STDERR : LINK_STDOUT);
    pace(pipes, 0);
}

void pipes_end_cell(struct pipes *pipes)
{
    for (enum link_stream stream = LINK_STDOUT; stream <= LINK_STDERR; stream++) {
        struct source *source = &pipes->sources[stream];
        if (source->cut_size)
            hold(pipes, stream, source->cut, source->cut_size);
        source->cut_size = 0;
        resize(source, false);
    }
    deliver(pipes);
}
