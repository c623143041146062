/* Turns what a program wrote for a terminal into text for a model. */
#ifndef GATEWAY_TOOLBOX_SCREEN_H
#define GATEWAY_TOOLBOX_SCREEN_H

#include "kernelgate/buffer.h"

/*
 * Appends what would be left on the screen: no escape sequences, and each progress bar's last state only. Of
 * hundreds of thousands of lines, the middle is appended as it is, since rendering it would hold up the loop.
 */
void screen_render(struct buffer *out, const char *text, size_t size);

/* Appends `text`, or past `max_bytes` its head and tail around a note with `advice`. True if it was cut. */
bool screen_append_cut(struct buffer *out, const char *text, size_t size, size_t max_bytes,
                       const char *advice);

/* Moves `offset` back to the start of the UTF-8 character that it lies in. */
size_t screen_character_start(const char *text, size_t offset);

#endif
