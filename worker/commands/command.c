/* A command's process and pipes, from its start until its output has ended. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/terminal.h"
#include "kernelgate/text.h"
#include "worker/commands/internal.h"
#include "worker/launcher/terminal.h"

#define HOME "/home/user"

enum {
    LINGER_MS = 500, /* After its exit, for pipes that a child of its own keeps open. */
    LAST_READS = 64, /* More than it takes to empty a terminal. */
};

static void on_handle_closed(uv_handle_t *handle)
{
    struct command *command = handle->data;
    if (--command->handles > 0)
        return;
    backlog_free(&command->backlog);
    json_decref(command->spec);
    json_decref(command->exit);
    free(command);
}

void command_close_pipe(struct command *command, int which)
{
    if (command->open[which])
        uv_close((uv_handle_t *)&command->pipes[which], on_handle_closed);
    command->open[which] = false;
}

uint64_t command_now_ms(const struct command *command)
{
    return uv_now(command->patience_timer.loop);
}

static void update_hold(struct command *command)
{
    bool holds = !command->ended && (!command->is_terminal || command->reader_count > 0);
    if (holds != command->holds_session)
        (holds ? session_hold : session_unhold)(command->session);
    command->holds_session = holds;
}

static void end(struct command *command)
{
    if (command->ended)
        return;
    command->ended = true;
    readers_await(command);
    uv_timer_stop(&command->linger_timer);
    uv_timer_stop(&command->patience_timer);
    command_close_pipe(command, INPUT);
    /* This hangs up on the programs that its shell left running. */
    if (command->is_terminal)
        command_close_pipe(command, OUTPUT);
    readers_feed(command);
    if (command->observer)
        command->observer->on_end(command->observer_context, command->exit);
    command->observer = NULL;
    command_pace(command);
}

static void on_lingered(uv_timer_t *timer)
{
    struct command *command = timer->data;
    if (!command->paused)
        end(command);
}

static void on_allocate(uv_handle_t *handle, size_t suggested, uv_buf_t *space)
{
    static char bytes[65536];
    *space = uv_buf_init(bytes, sizeof bytes);
}

static void take_output(struct command *command, int which, const char *data, size_t size)
{
    if (command->ended)
        return;
    if (command->observer)
        command->observer->on_output(command->observer_context, which, data, size);
    if (!command->observer || command->reader_count > 0)
        readers_add_output(command, which, data, size);
}

/* libuv takes a short read before a hang-up for the end, but a terminal gives only 4 kB at a time. */
static void drain_terminal(struct command *command)
{
    uv_os_fd_t master;
    char bytes[4096];
    ssize_t size;
    uv_fileno((uv_handle_t *)&command->pipes[OUTPUT], &master);
    for (int i = 0; i < LAST_READS && (size = read(master, bytes, sizeof bytes)) > 0; i++)
        take_output(command, OUTPUT, bytes, size);
}

static void on_output(uv_stream_t *pipe, ssize_t size, const uv_buf_t *space)
{
    struct command *command = pipe->data;
    int which = pipe == (uv_stream_t *)&command->pipes[OUTPUT] ? OUTPUT : ERRORS;
    if (size < 0) {
        if (command->is_terminal)
            drain_terminal(command);
        command_close_pipe(command, which);
        if (command->exit && !command->open[OUTPUT] && !command->open[ERRORS])
            end(command);
    } else if (size > 0) {
        take_output(command, which, space->base, size);
        command_pace(command);
    }
}

static void on_patience_timer(uv_timer_t *timer)
{
    command_pace(timer->data);
}

void command_pace(struct command *command)
{
    update_hold(command);
    bool awaits_readers = !command->ended && readers_hold_back(command);
    bool pause = awaits_readers || (command->observer && command->observer_is_full);
    if (awaits_readers)
        uv_timer_start(&command->patience_timer, on_patience_timer,
                       command->reader_until_ms - command_now_ms(command), 0);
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

struct command *command_start(uv_loop_t *loop, struct session *session, json_t *spec, struct failure *failure)
{
    struct sandbox *sandbox = session_sandbox(session);
    char *cwd = working_folder(sandbox, json_get_text(spec, "cwd"));
    struct command_options options = {json_object_get(spec, "argv"), json_object_get(spec, "env"), cwd,
                                      json_get_flag(spec, "stdin", false)};
    struct command *command = memory_new(sizeof *command);
    struct process_pipes pipes;
    command->is_terminal = json_get_flag(spec, "terminal", false);
    command->process = (command->is_terminal ? sandbox_start_terminal : sandbox_start_command)(
        sandbox, &options, &pipes, on_exited, command, failure);
    free(cwd);
    if (!command->process) {
        free(command);
        return NULL;
    }
    command->session = session;
    command->spec = json_incref(spec);
    uv_timer_init(loop, &command->patience_timer);
    uv_timer_init(loop, &command->linger_timer);
    command->patience_timer.data = command->linger_timer.data = command;
    command->handles = 2;
    open_pipe(command, loop, OUTPUT, pipes.output);
    open_pipe(command, loop, ERRORS, pipes.errors);
    open_pipe(command, loop, INPUT, pipes.control);
    if (command->is_terminal)
        command_resize(command, (int)json_get_integer(spec, "cols", TERMINAL_COLS),
                       (int)json_get_integer(spec, "rows", TERMINAL_ROWS));
    readers_await(command);
    update_hold(command);
    return command;
}

void command_observe(struct command *command, const struct command_observer *observer, void *context)
{
    command->observer = observer;
    command->observer_context = context;
    command->reader_until_ms = 0;
    command->end_read = true;
}

void command_set_observer_full(struct command *command, bool is_full)
{
    command->observer_is_full = is_full;
    command_pace(command);
}

void command_say(struct command *command, const char *text)
{
    for (; *text; text++)
        take_output(command, OUTPUT, *text == '\n' ? "\r\n" : text, *text == '\n' ? 2 : 1);
}

void command_kill(struct command *command, const struct failure *reason)
{
    if (!command->process)
        return;
    process_close(command->process);
    note_exit(command, &(struct process_exit){.signal = SIGKILL, .failure = reason});
}

void command_signal_tree(struct command *command, int signal)
{
    if (command->process)
        process_signal_cell(command->process, signal);
}

void command_close(struct command *command)
{
    struct failure reason;
    failure_set(&reason, FAILURE_UNAVAILABLE, "The session was %s.",
                session_has_ended(command->session) ? "closed" : "paused, or moved to another worker");
    command_kill(command, &reason);
    end(command);
    failure_set(&reason, FAILURE_NOT_FOUND, "The command is gone, with output that was not read.");
    readers_close(command, &reason);
    command_close_pipe(command, OUTPUT);
    command_close_pipe(command, ERRORS);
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
           (command->end_read || command_now_ms(command) >= command->reader_until_ms);
}

json_t *command_spec(const struct command *command)
{
    return command->spec;
}

void command_signal(struct command *command, struct call *call)
{
    if (text_equal(json_get_text(call->request, "signal"), "kill"))
        command_kill(command, NULL);
    else
        process_signal(command->process, SIGTERM);
    call_reply(call, NULL);
}
