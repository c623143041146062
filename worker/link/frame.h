/* Checks the kernel's frames, without I/O. Each is a 4-byte little-endian size, a 1-byte kind, then JSON. */
#ifndef KERNELGATE_LINK_FRAME_H
#define KERNELGATE_LINK_FRAME_H

#include <jansson.h>
#include <stddef.h>

#include "kernelgate/buffer.h"
#include "kernelgate/failure.h"

enum {
    FRAME_HEAD_BYTES = 5,
    FRAME_MAX_MESSAGE_BYTES = 16000000
};

struct frame {
    size_t size;         /* Of the whole frame; 0 while it is incomplete. */
    json_t *message;     /* For a message to the link, with its fields checked. The caller frees it. */
    const char *type;    /* The message's, or else the event's. */
    const char *members; /* For an event: its object without the braces, inside the bytes given. */
    size_t members_size;
};

/* Reads the first frame in `data`. Fails as soon as the bytes can no longer become a valid one. */
int frame_parse(const char *data, size_t size, struct frame *frame, struct failure *failure);
/* The size of the first frame in `data`, unchecked, or 0 while it is incomplete. */
size_t frame_whole_size(const char *data, size_t size);
/* Appends a message for the kernel. */
void frame_append(struct buffer *out, const json_t *message);

#endif
