/* The user's own terminal, or whatever stands in for it on standard input and output. */
#ifndef CLI_SHELL_CONSOLE_H
#define CLI_SHELL_CONSOLE_H

#include <stdbool.h>
#include <termios.h>
#include <uv.h>

struct console {
    /* `size` is 0 at the end of the input. Nothing more is read until console_read is called again. */
    void (*on_keys)(struct console *console, const char *keys, size_t size);
    bool is_terminal;

    /* Private. */
    bool can_poll, has_ended;
    struct termios modes;
    uv_poll_t poll;
    uv_idle_t idle;
};

/* Set `on_keys` first. A terminal is put in raw mode, so that Ctrl-C and Ctrl-Z are keys like any other. */
void console_open(struct console *console, uv_loop_t *loop);
/* Puts the terminal's modes back. */
void console_close(struct console *console);
void console_read(struct console *console);
/* False if it has none. */
bool console_size(int *cols, int *rows);

#endif
