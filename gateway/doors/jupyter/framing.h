/* Jupyter's two WebSocket framings, to and from messages. No I/O. */
#ifndef GATEWAY_DOORS_JUPYTER_FRAMING_H
#define GATEWAY_DOORS_JUPYTER_FRAMING_H

#include <jansson.h>

#include "kernelgate/buffer.h"
#include "kernelgate/failure.h"
#include "kernelgate/json_span.h"

#define FRAMING_V1_PROTOCOL "v1.kernel.websocket.jupyter.org"

/*
 * Reads one WebSocket message as {channel, header, parent_header, metadata, content, buffers}, owned by the
 * caller. The header has its msg_id and msg_type, and the buffers are in base64.
 */
json_t *framing_parse(const char *data, size_t size, bool binary, bool v1, struct failure *failure);

struct framing_message {
    const char *channel, *id, *type;
    struct json_span header, parent, metadata, content; /* JSON objects. */
    const struct buffer *buffers;
    size_t buffer_count;
};

/* Appends one WebSocket message, and returns whether it is binary. `out` must be empty. */
bool framing_write(struct buffer *out, const struct framing_message *message, bool v1);

#endif
