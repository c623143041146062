#include "cli/shell/console.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "kernelgate/memory.h"

static void read_once(struct console *console)
{
    char keys[16384];
    ssize_t size = read(STDIN_FILENO, keys, sizeof keys);
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (console->can_poll)
        uv_poll_stop(&console->poll);
    else
        uv_idle_stop(&console->idle);
    console->has_ended = size <= 0;
    console->on_keys(console, keys, size > 0 ? size : 0);
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    read_once(CONTAINER_OF(poll, struct console, poll));
}

static void on_idle(uv_idle_t *idle)
{
    read_once(CONTAINER_OF(idle, struct console, idle));
}

void console_open(struct console *console, uv_loop_t *loop)
{
    /* libuv would leave it non-blocking, also for the program that started this one. A file cannot be polled.
     */
    int flags = fcntl(STDIN_FILENO, F_GETFL);
    console->can_poll = uv_poll_init(loop, &console->poll, STDIN_FILENO) == 0;
    fcntl(STDIN_FILENO, F_SETFL, flags);
    if (!console->can_poll)
        uv_idle_init(loop, &console->idle);
    console->is_terminal = tcgetattr(STDIN_FILENO, &console->modes) == 0;
    if (console->is_terminal) {
        struct termios raw = console->modes;
        cfmakeraw(&raw);
        tcsetattr(STDIN_FILENO, TCSADRAIN, &raw);
    }
}

void console_close(struct console *console)
{
    console->has_ended = true;
    if (console->is_terminal)
        tcsetattr(STDIN_FILENO, TCSADRAIN, &console->modes);
    uv_close(console->can_poll ? (uv_handle_t *)&console->poll : (uv_handle_t *)&console->idle, NULL);
}

void console_read(struct console *console)
{
    if (console->has_ended)
        return;
    if (console->can_poll)
        uv_poll_start(&console->poll, UV_READABLE, on_readable);
    else
        uv_idle_start(&console->idle, on_idle);
}

bool console_size(int *cols, int *rows)
{
    struct winsize size;
    if (ioctl(STDIN_FILENO, TIOCGWINSZ, &size) != 0)
        return false;
    *cols = size.ws_col;
    *rows = size.ws_row;
    return *cols > 0 && *rows > 0;
}
