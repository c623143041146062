/* What goes to a command: its standard input, and a terminal's keys and size. */
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/stream.h"
#include "kernelgate/terminal.h"
#include "worker/commands/internal.h"

enum {
    INPUT_QUEUE_BYTES = 4 << 20,
    TYPING_WRITES = 64, /* With so many waiting, or a frame's worth of bytes, those who type must wait. */
};

struct input {
    uv_write_t write;
    struct call *call; /* To end once it is written, or NULL. */
    char copy[];
};

static void refuse_input(struct call *call, enum failure_code code, const char *words)
{
    struct failure failure;
    failure_set(&failure, code, "The command's standard input %s.", words);
    call_refuse(call, &failure);
}

static size_t queued_bytes(const struct command *command)
{
    return uv_stream_get_write_queue_size((const uv_stream_t *)&command->pipes[INPUT]);
}

static void pace_typing(struct command *command)
{
    bool pause = command->writes >= TYPING_WRITES || queued_bytes(command) >= STREAM_FRAME_BYTES;
    for (struct reader *reader = LIST_FIRST(&command->readers); reader; reader = LIST_NEXT(reader, link)) {
        if (pause != reader->is_typing_paused)
            (pause ? stream_pause : stream_resume)(reader->stream);
        reader->is_typing_paused = pause;
    }
}

static void on_written(uv_write_t *write, int status)
{
    struct command *command = write->handle->data;
    struct input *input = CONTAINER_OF(write, struct input, write);
    if (--command->writes == 0 && command->input_ending)
        command_close_pipe(command, INPUT);
    pace_typing(command);
    if (input->call && status == 0)
        call_reply(input->call, NULL);
    else if (input->call)
        refuse_input(input->call, FAILURE_CONFLICT, "was closed before it took this");
    free(input);
}

static bool write_input(struct command *command, struct call *call, const char *data, size_t size)
{
    if (!command->open[INPUT] || command->input_ending)
        return false;
    struct input *input = memory_new(sizeof *input + size);
    input->call = call;
    memcpy(input->copy, data, size);
    uv_buf_t bytes = uv_buf_init(input->copy, size);
    if (uv_write(&input->write, (uv_stream_t *)&command->pipes[INPUT], &bytes, 1, on_written) != 0) {
        free(input);
        return false;
    }
    command->writes++;
    return true;
}

void command_input(struct command *command, struct call *call)
{
    if (!command->open[INPUT] || command->input_ending)
        refuse_input(call, FAILURE_BAD_REQUEST, "is not open: it was closed, or not asked for at the start");
    else if (queued_bytes(command) > INPUT_QUEUE_BYTES)
        refuse_input(call, FAILURE_RATE_LIMITED, "is full, because the command is not reading it");
    else if (!write_input(command, call, call->payload ? call->payload : "", call->payload_size))
        refuse_input(call, FAILURE_CONFLICT, "is closed");
    else
        command->input_ending = json_get_flag(call->request, "close", false);
}

void command_give_input(struct command *command, const char *data, size_t size)
{
    if (write_input(command, NULL, data, size))
        command->input_ending = true;
    else
        command_close_pipe(command, INPUT);
}

void command_resize(struct command *command, int cols, int rows)
{
    uv_os_fd_t master;
    if (command->open[OUTPUT] && uv_fileno((uv_handle_t *)&command->pipes[OUTPUT], &master) == 0)
        ioctl(master, TIOCSWINSZ, &(struct winsize){.ws_col = cols, .ws_row = rows});
}

void input_on_typed(void *context, int tag, const char *data, size_t size)
{
    struct reader *reader = context;
    if (tag == TERMINAL_TAG_KEYS) {
        write_input(reader->command, NULL, data, size);
        pace_typing(reader->command);
        return;
    }
    buffer_append(&reader->size, data, size);
    for (; reader->size.size >= TERMINAL_SIZE_BYTES; buffer_consume(&reader->size, TERMINAL_SIZE_BYTES)) {
        const unsigned char *bytes = (const unsigned char *)reader->size.data;
        command_resize(reader->command, bytes[0] << 8 | bytes[1], bytes[2] << 8 | bytes[3]);
    }
}
