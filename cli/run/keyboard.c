#include "cli/run/keyboard.h"

#include <pthread.h>
#include <termios.h>
#include <unistd.h>

#include "kernelgate/buffer.h"
#include "kernelgate/requests.h"

static struct {
    keyboard_callback *callback;
    void *context;
    uv_async_t line_read;
    pthread_t thread;
    bool reading, hidden;
    /* Only the reading thread touches these while it runs. */
    struct buffer line;
    bool ended;
} keyboard;

/* A byte at a time, so that what we do not need is left for the next program. */
static void *read_line(void *unused)
{
    static char byte;
    ssize_t size;
    while ((size = TEMP_FAILURE_RETRY(read(STDIN_FILENO, &byte, 1))) == 1 && byte != '\n') {
        if (!buffer_append(&keyboard.line, &byte, 1)) {
            buffer_truncate(&keyboard.line, 0);
            size = 0;
            break;
        }
    }
    keyboard.ended = size != 1 && keyboard.line.size == 0;
    uv_async_send(&keyboard.line_read);
    return NULL;
}

static void on_line_read(uv_async_t *handle)
{
    pthread_join(keyboard.thread, NULL);
    keyboard.reading = false;
    struct buffer line = keyboard.line;
    keyboard.line = (struct buffer){.max_size = line.max_size};
    buffer_append(&line, "", 0);
    if (line.size > 0 && line.data[line.size - 1] == '\r')
        buffer_truncate(&line, line.size - 1);
    keyboard.callback(keyboard.context, keyboard.ended ? NULL : line.data, line.size);
    buffer_free(&line);
}

void keyboard_open(uv_loop_t *loop, keyboard_callback *callback, void *context)
{
    keyboard.callback = callback;
    keyboard.context = context;
    keyboard.line.max_size = REQUEST_MAX_BYTES / 2;
    uv_async_init(loop, &keyboard.line_read, on_line_read);
}

void keyboard_request(void)
{
    if (!keyboard.reading)
        keyboard.reading = pthread_create(&keyboard.thread, NULL, read_line, NULL) == 0;
}

void keyboard_hide(bool hidden)
{
    struct termios terminal;
    if (hidden == keyboard.hidden || tcgetattr(STDIN_FILENO, &terminal) != 0)
        return;
    keyboard.hidden = hidden;
    terminal.c_lflag = hidden ? (terminal.c_lflag & ~ECHO) | ECHONL : (terminal.c_lflag | ECHO) & ~ECHONL;
    tcsetattr(STDIN_FILENO, TCSANOW, &terminal);
}

void keyboard_close(void)
{
    keyboard_hide(false);
    if (keyboard.reading) {
        pthread_cancel(keyboard.thread);
        pthread_join(keyboard.thread, NULL);
    }
    buffer_free(&keyboard.line);
    uv_close((uv_handle_t *)&keyboard.line_read, NULL);
}
