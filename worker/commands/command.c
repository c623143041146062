/*
 * Output waits in a backlog until it is written to a reader's stream. When that is full the pipes are left
 * unread, which slows the program down to its fastest reader. Without a reader, the oldest output is dropped
 * instead.
 */
#include "worker/commands/command.h"

#include <assert.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/launcher/launcher.h"
#include "worker/streams/accept.h"
#include "worker/streams/backlog.h"

#define HOME "/home/user"

enum {
    BACKLOG_BYTES = 256 * 1024,
    INPUT_QUEUE_BYTES = 4 << 20,
    READERS_MAX = 16,
    READER_PATIENCE_MS = 60000, /* Readers that take nothing for so long no longer hold the program up. */
    LINGER_MS = 500,            /* After its exit, for pipes that a child of its own keeps open. */
};

/* The first two are also the tags of a reader's stream. */
enum {
    OUTPUT,
    ERRORS,
    INPUT,
    PIPE_COUNT
};

struct reader {
    LIST_ENTRY(reader) link;
    struct command *command;
    struct stream *stream;
    int64_t offset; /* Of the next byte to write. */
    bool has_end;
};

struct command {
    struct session *session;
    json_t *request;
    struct process *process; /* NULL once it has exited. */
    json_t *exit;
    uv_pipe_t pipes[PIPE_COUNT];
    bool open[PIPE_COUNT];
    uv_timer_t patience_timer, linger_timer;
    int handles;
    int writes;
    bool input_ending, paused, ended, end_read;
    struct backlog backlog;
    int64_t sent_offset; /* The furthest that any reader has come. */
    uint64_t reader_until_ms;
    LIST_HEAD(, reader) readers;
    int reader_count;
};

struct input {
    uv_write_t write;
    struct call *call;
};

static void on_handle_closed(uv_handle_t *handle)
{
    struct command *command = handle->data;
    if (--command->handles > 0)
        return;
    backlog_free(&command->backlog);
    json_decref(command->request);
    json_decref(command->exit);
    free(command);
}

static void close_pipe(struct command *command, int which)
{
    if (command->open[which])
        uv_close((uv_handle_t *)&command->pipes[which], on_handle_closed);
    command->open[which] = false;
}

static uint64_t now_ms(const struct command *command)
{
    return uv_now(command->patience_timer.loop);
}

static void await_readers(struct command *command)
{
    command->reader_until_ms = now_ms(command) + READER_PATIENCE_MS;
}

static void fail_dropped(struct failure *failure)
{
    failure_set(failure, FAILURE_CONFLICT,
                "Some of the command's output was dropped, as it was not read in time.");
}

static void reader_close(struct reader *reader, const struct failure *failure)
{
    stream_close(reader->stream, failure);
    LIST_REMOVE(reader, link);
    assert(reader->command->reader_count > 0);
    reader->command->reader_count--;
    free(reader);
}

static void feed(struct reader *reader)
{
    struct command *command = reader->command;
    const struct backlog *backlog = &command->backlog;
    if (reader->offset < backlog->start) {
        struct failure failure;
        fail_dropped(&failure);
        reader_close(reader, &failure);
        return;
    }
    stream_offer(reader->stream, backlog->end - reader->offset);
    for (size_t room; (room = stream_room(reader->stream)) > 0;) {
        int which;
        const char *data;
        size_t size = backlog_peek(backlog, reader->offset, &which, &data);
        stream_write(reader->stream, which, data, MIN(size, room));
        reader->offset += (int64_t)MIN(size, room);
        await_readers(command);
    }
    command->sent_offset = MAX(command->sent_offset, reader->offset);
    if (command->ended && reader->offset == backlog->end && !reader->has_end) {
        reader->has_end = true;
        stream_end(reader->stream, command->exit);
    }
}

static void feed_readers(struct command *command)
{
    for (struct reader *reader = LIST_FIRST(&command->readers), *next; reader; reader = next) {
        next = LIST_NEXT(reader, link);
        feed(reader);
    }
}

static void end(struct command *command)
{
    if (command->ended)
        return;
    command->ended = true;
    await_readers(command);
    uv_timer_stop(&command->linger_timer);
    uv_timer_stop(&command->patience_timer);
    close_pipe(command, INPUT);
    feed_readers(command);
    session_unhold(command->session);
}

static void on_lingered(uv_timer_t *timer)
{
    struct command *command = timer->data;
    if (!command->paused)
        end(command);
}

static void pace(struct command *command);

static void on_allocate(uv_handle_t *handle, size_t suggested, uv_buf_t *space)
{
    static char bytes[65536];
    *space = uv_buf_init(bytes, sizeof bytes);
}

static void on_output(uv_stream_t *pipe, ssize_t size, const uv_buf_t *space)
{
    struct command *command = pipe->data;
    int which = pipe == (uv_stream_t *)&command->pipes[OUTPUT] ? OUTPUT : ERRORS;
    if (size < 0) {
        close_pipe(command, which);
        if (command->exit && !command->open[OUTPUT] && !command->open[ERRORS])
            end(command);
    } else if (size > 0 && !command->ended) {
        if (command->reader_count > 0 && command->sent_offset == command->backlog.end)
            await_readers(command);
        backlog_append(&command->backlog, which, space->base, size);
        feed_readers(command);
        pace(command);
    }
}

static void on_patience_timer(uv_timer_t *timer)
{
    pace(timer->data);
}

static void pace(struct command *command)
{
    struct backlog *backlog = &command->backlog;
    int64_t oldest = backlog->end - BACKLOG_BYTES;
    bool has_reader = now_ms(command) < command->reader_until_ms;
    bool pause = !command->ended && has_reader && command->sent_offset < oldest;
    /* A window more is kept for a reader that is a little behind the fastest, or whose stream broke off. */
    if (!pause && !command->ended)
        backlog_trim(backlog, has_reader ? oldest - STREAM_WINDOW_BYTES : oldest);
    if (pause)
        uv_timer_start(&command->patience_timer, on_patience_timer,
                       command->reader_until_ms - now_ms(command), 0);
    if (pause == command->paused)
        return;
    command->paused = pause;
    if (!pause && command->exit && !command->ended)
        uv_timer_start(&command->linger_timer, on_lingered, LINGER_MS, LINGER_MS);
    for (int which = OUTPUT; which <= ERRORS; which++) {
        if (command->open[which] && pause)
            uv_read_stop((uv_stream_t *)&command->pipes[which]);
        else if (command->open[which])
            uv_read_start((uv_stream_t *)&command->pipes[which], on_allocate, on_output);
    }
}

static void note_exit(struct command *command, const struct process_exit *exit)
{
    command->process = NULL;
    command->exit =
        json_pack("{si ss*}", exit->signal ? "signal" : "code", exit->signal ? exit->signal : exit->code,
                  "reason", exit->failure ? exit->failure->message : NULL);
    if (session_has_ended(command->session))
        json_object_set_new(command->exit, "session_ended", json_true());
    if (command->open[OUTPUT] || command->open[ERRORS])
        uv_timer_start(&command->linger_timer, on_lingered, LINGER_MS, LINGER_MS);
    else
        end(command);
}

static void on_exited(void *context, const struct process_exit *exit)
{
    struct command *command = context;
    struct process *process = command->process;
    note_exit(command, exit);
    process_release(process);
}

static void open_pipe(struct command *command, uv_loop_t *loop, int which, int fd)
{
    if (fd < 0)
        return;
    uv_pipe_t *pipe = &command->pipes[which];
    uv_pipe_init(loop, pipe, 0);
    uv_pipe_open(pipe, fd);
    pipe->data = command;
    command->open[which] = true;
    command->handles++;
    if (which != INPUT)
        uv_read_start((uv_stream_t *)pipe, on_allocate, on_output);
}

/* Without bubblewrap the working folder is elsewhere, but clients know it only as /home/user. */
static char *working_folder(const struct sandbox *sandbox, const char *cwd)
{
    const char *home = sandbox_inner_home(sandbox);
    if (!cwd || !*cwd || text_equal(cwd, "~") || text_equal(cwd, HOME))
        return text_copy(home);
    if (text_starts_with(cwd, HOME "/"))
        return text_format("%s%s", home, cwd + strlen(HOME));
    return cwd[0] == '/' ? text_copy(cwd)
                         : text_format("%s/%s", home, cwd + (text_starts_with(cwd, "~/") ? 2 : 0));
}

struct command *command_start(uv_loop_t *loop, const struct call *call, struct failure *failure)
{
    struct sandbox *sandbox = session_sandbox(call->session);
    char *cwd = working_folder(sandbox, json_get_text(call->request, "cwd"));
    struct command_options options = {json_object_get(call->request, "argv"),
                                      json_object_get(call->request, "env"), cwd,
                                      json_get_flag(call->request, "stdin", false)};
    struct command *command = memory_new(sizeof *command);
    struct process_pipes pipes;
    command->process = sandbox_start_command(sandbox, &options, &pipes, on_exited, command, failure);
    free(cwd);
    if (!command->process) {
        free(command);
        return NULL;
    }
    command->session = call->session;
    command->request = json_incref(call->request);
    command->reader_until_ms = uv_now(loop) + READER_PATIENCE_MS;
    uv_timer_init(loop, &command->patience_timer);
    uv_timer_init(loop, &command->linger_timer);
    command->patience_timer.data = command->linger_timer.data = command;
    command->handles = 2;
    open_pipe(command, loop, OUTPUT, pipes.output);
    open_pipe(command, loop, ERRORS, pipes.errors);
    open_pipe(command, loop, INPUT, pipes.control);
    session_hold(call->session);
    return command;
}

static void kill_command(struct command *command, const struct failure *reason)
{
    if (!command->process)
        return;
    process_close(command->process);
    note_exit(command, &(struct process_exit){.signal = SIGKILL, .failure = reason});
}

void command_close(struct command *command)
{
    struct failure reason;
    failure_set(&reason, FAILURE_UNAVAILABLE, "The session was closed, paused or moved.");
    kill_command(command, &reason);
    end(command);
    failure_set(&reason, FAILURE_NOT_FOUND, "The command is gone, with output that was not read.");
    for (struct reader *reader = LIST_FIRST(&command->readers), *next; reader; reader = next) {
        next = LIST_NEXT(reader, link);
        reader_close(reader, &reason);
    }
    close_pipe(command, OUTPUT);
    close_pipe(command, ERRORS);
    uv_close((uv_handle_t *)&command->patience_timer, on_handle_closed);
    uv_close((uv_handle_t *)&command->linger_timer, on_handle_closed);
}

bool command_is_running(const struct command *command)
{
    return command->process != NULL;
}

bool command_is_spent(const struct command *command)
{
    /* Closing a pipe would break a child that it left in the background. */
    return command->ended && !command->open[OUTPUT] && !command->open[ERRORS] &&
           (command->end_read || now_ms(command) >= command->reader_until_ms);
}

json_t *command_request(const struct command *command)
{
    return command->request;
}

static void on_reader_room(void *context)
{
    struct command *command = ((struct reader *)context)->command;
    feed(context);
    pace(command);
}

/* After a failure the command goes on waiting for a while, since that reader may come back. */
static void on_reader_closed(void *context, const struct failure *failure)
{
    struct reader *reader = context;
    struct command *command = reader->command;
    command->end_read |= reader->has_end && !failure;
    reader->stream = NULL;
    reader_close(reader, NULL);
    if (!failure && command->reader_count == 0)
        command->reader_until_ms = 0;
    pace(command);
}

void command_read(struct command *command, struct call *call)
{
    static const struct stream_handlers handlers = {.on_room = on_reader_room, .on_closed = on_reader_closed};
    int64_t offset = json_get_integer(call->request, "offset", command->backlog.end);
    struct failure failure = {0};
    if (command->reader_count == READERS_MAX)
        failure_set(&failure, FAILURE_RATE_LIMITED, "The command has %d readers already.", READERS_MAX);
    else if (offset < command->backlog.start || offset > command->backlog.end)
        fail_dropped(&failure);
    if (failure.code) {
        call_refuse(call, &failure);
        return;
    }
    struct reader *reader = memory_new(sizeof *reader);
    *reader = (struct reader){.command = command, .offset = offset};
    LIST_INSERT_HEAD(&command->readers, reader, link);
    command->reader_count++;
    await_readers(command);
    reader->stream =
        call_accept_stream(call, json_pack("{sI}", "next", (json_int_t)offset), NULL, 0, &handlers, reader);
    on_reader_room(reader);
}

static void refuse_input(struct call *call, enum failure_code code, const char *words)
{
    struct failure failure;
    failure_set(&failure, code, "The command's standard input %s.", words);
    call_refuse(call, &failure);
}

static void on_input_written(uv_write_t *write, int status)
{
    struct command *command = write->handle->data;
    struct input *input = CONTAINER_OF(write, struct input, write);
    if (--command->writes == 0 && command->input_ending)
        close_pipe(command, INPUT);
    if (status == 0)
        call_reply(input->call, NULL);
    else
        refuse_input(input->call, FAILURE_CONFLICT, "was closed before it took this");
    free(input);
}

void command_input(struct command *command, struct call *call)
{
    uv_stream_t *pipe = (uv_stream_t *)&command->pipes[INPUT];
    if (!command->open[INPUT] || command->input_ending) {
        refuse_input(call, FAILURE_BAD_REQUEST, "is not open: it was closed, or not asked for at the start");
        return;
    }
    if (uv_stream_get_write_queue_size(pipe) > INPUT_QUEUE_BYTES) {
        refuse_input(call, FAILURE_RATE_LIMITED, "is full, because the command is not reading it");
        return;
    }
    struct input *input = memory_new(sizeof *input);
    input->call = call;
    uv_buf_t bytes = uv_buf_init(call->payload ? (char *)call->payload : "", call->payload_size);
    if (uv_write(&input->write, pipe, &bytes, 1, on_input_written) != 0) {
        free(input);
        refuse_input(call, FAILURE_CONFLICT, "is closed");
        return;
    }
    command->writes++;
    command->input_ending = json_get_flag(call->request, "close", false);
}

void command_signal(struct command *command, struct call *call)
{
    if (text_equal(json_get_text(call->request, "signal"), "kill"))
        kill_command(command, NULL);
    else
        process_signal(command->process, SIGTERM);
    call_reply(call, NULL);
}
