/*
 * Reads a kernel's standard output and error. A line goes out at once; part of a line waits a moment for its
 * end. In a flood the pipe is left to fill between reads, which joins the text and spares the writer a
 * wake-up a line.
 */
#ifndef KERNELGATE_LINK_PIPES_H
#define KERNELGATE_LINK_PIPES_H

#include "worker/link/link.h"

struct pipes;

typedef void pipes_callback(void *context, enum link_stream stream, const char *text, size_t size);

/* Takes the descriptors. */
struct pipes *pipes_open(uv_loop_t *loop, int stdout_fd, int stderr_fd, pipes_callback *callback,
                         void *context);
/* Safe inside the callback, which is not made again. */
void pipes_close(struct pipes *pipes);
void pipes_pause(struct pipes *pipes, bool paused);

/* Reads all that has been written so far, even while paused. */
void pipes_drain(struct pipes *pipes);
/* At the end of a cell, after a drain: delivers what is held, with U+FFFD for a character that was cut short.
 */
void pipes_end_cell(struct pipes *pipes);

#endif
