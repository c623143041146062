/*
 * Output waits in a backlog until a reader has asked for what follows it. When that is full the pipes are
 * left unread, which slows the program down to its reader. Without a reader, the oldest output is dropped
 * instead.
 */
#include "worker/commands/command.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/commands/backlog.h"
#include "worker/launcher/launcher.h"

#define HOME "/home/user"

enum {
    BACKLOG_BYTES = 256 * 1024,
    INPUT_QUEUE_BYTES = 4 << 20,
    READERS_MAX = 16,
    POLL_MS = 10000,            /* A read is answered by then, so that a reader who has gone is forgotten. */
    READER_PATIENCE_MS = 60000, /* One that asks nothing for so long counts as gone. */
    LINGER_MS = 500,            /* After its exit, for pipes that a child of its own keeps open. */
};

enum {
    OUTPUT,
    ERRORS,
    INPUT,
    PIPE_COUNT
};

struct command {
    struct session *session;
    json_t *request;
    struct process *process; /* NULL once it has exited. */
    json_t *exit;
    uv_pipe_t pipes[PIPE_COUNT];
    bool open[PIPE_COUNT];
    uv_timer_t poll_timer, linger_timer;
    int handles;
    int writes;
    bool input_ending, paused, ended, end_read;
    struct backlog backlog;
    int64_t asked_offset;
    uint64_t reader_until_ms;
    struct call *readers[READERS_MAX];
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
    return uv_now(command->poll_timer.loop);
}

/* False if there is nothing to say yet, and `always` is not set. */
static bool answer(struct command *command, struct call *call, bool always)
{
    int64_t offset = json_get_integer(call->request, "offset", 0);
    if (offset < command->backlog.start || offset > command->backlog.end) {
        struct failure failure;
        failure_set(&failure, FAILURE_CONFLICT,
                    "Some of the command's output was dropped, as it was not read in time.");
        call_refuse(call, &failure);
        return true;
    }
    int stream = OUTPUT;
    const char *data = "";
    size_t size = backlog_peek(&command->backlog, offset, &stream, &data);
    int64_t next = offset + (int64_t)size;
    bool last = command->ended && next == command->backlog.end;
    if (size == 0 && !last && !always)
        return false;
    command->end_read |= last;
    call_reply_payload(call,
                       json_pack("{sI ss sO*}", "next", (json_int_t)next, "name",
                                 stream == OUTPUT ? "stdout" : "stderr", "exit", last ? command->exit : NULL),
                       data, size);
    return true;
}

static void answer_readers(struct command *command)
{
    while (command->reader_count > 0)
        answer(command, command->readers[--command->reader_count], true);
}

static void end(struct command *command)
{
    if (command->ended)
        return;
    command->ended = true;
    command->reader_until_ms = now_ms(command) + READER_PATIENCE_MS;
    uv_timer_stop(&command->linger_timer);
    uv_timer_stop(&command->poll_timer);
    close_pipe(command, INPUT);
    answer_readers(command);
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
    int stream = pipe == (uv_stream_t *)&command->pipes[OUTPUT] ? OUTPUT : ERRORS;
    if (size < 0) {
        close_pipe(command, stream);
        if (command->exit && !command->open[OUTPUT] && !command->open[ERRORS])
            end(command);
    } else if (size > 0 && !command->ended) {
        backlog_append(&command->backlog, stream, space->base, size);
        answer_readers(command);
        pace(command);
    }
}

static void on_poll_timer(uv_timer_t *timer)
{
    answer_readers(timer->data);
    pace(timer->data);
}

static void pace(struct command *command)
{
    struct backlog *backlog = &command->backlog;
    int64_t oldest = backlog->end - BACKLOG_BYTES;
    bool pause =
        !command->ended && now_ms(command) < command->reader_until_ms && command->asked_offset < oldest;
    if (!pause && !command->ended)
        backlog_trim(backlog, oldest);
    if (pause && !uv_is_active((uv_handle_t *)&command->poll_timer))
        uv_timer_start(&command->poll_timer, on_poll_timer, POLL_MS, 0);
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
    uv_timer_init(loop, &command->poll_timer);
    uv_timer_init(loop, &command->linger_timer);
    command->poll_timer.data = command->linger_timer.data = command;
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
    close_pipe(command, OUTPUT);
    close_pipe(command, ERRORS);
    uv_close((uv_handle_t *)&command->poll_timer, on_handle_closed);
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

void command_read(struct command *command, struct call *call)
{
    if (json_get_flag(call->request, "leave", false)) {
        command->reader_until_ms = 0;
        answer_readers(command);
        pace(command);
        call_reply(call, NULL);
        return;
    }
    /* A newcomer is told at once where "now" is. */
    bool newcomer = !json_object_get(call->request, "offset");
    if (newcomer)
        json_object_set_new(call->request, "offset", json_integer(command->backlog.end));
    int64_t offset = json_get_integer(call->request, "offset", 0);
    if (offset > command->asked_offset)
        command->asked_offset = offset;
    command->reader_until_ms = now_ms(command) + READER_PATIENCE_MS;
    if (command->reader_count == READERS_MAX) {
        struct failure failure;
        failure_set(&failure, FAILURE_RATE_LIMITED, "The command has %d readers already.", READERS_MAX);
        call_refuse(call, &failure);
    } else if (!answer(command, call, newcomer)) {
        command->readers[command->reader_count++] = call;
        uv_timer_start(&command->poll_timer, on_poll_timer, POLL_MS, 0);
    }
    pace(command);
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
