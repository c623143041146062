/* Lines from standard input, read only when asked for. A thread reads, since the input may be a plain file.
 */
#ifndef CLI_RUN_KEYBOARD_H
#define CLI_RUN_KEYBOARD_H

#include <stdbool.h>
#include <uv.h>

/* `line` has no line ending, and is NULL at the end of the input. */
typedef void keyboard_callback(void *context, const char *line, size_t size);

void keyboard_open(uv_loop_t *loop, keyboard_callback *callback, void *context);
/* Asks for one line, unless one is being read already. */
void keyboard_request(void);
/* Turns a terminal's echo off, or on again. */
void keyboard_hide(bool hidden);
void keyboard_close(void);

#endif
