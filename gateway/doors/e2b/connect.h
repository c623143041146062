/* The frames of a Connect stream: a flag byte, a big-endian length of four bytes, and JSON. No I/O. */
#ifndef GATEWAY_DOORS_E2B_CONNECT_H
#define GATEWAY_DOORS_E2B_CONNECT_H

#include "kernelgate/json.h"

#define CONNECT_MEDIA_TYPE "application/connect+json"

enum connect_flag {
    CONNECT_MESSAGE = 0,
    CONNECT_END_OF_STREAM = 2,
};

/* The size of the frame with which `data` begins, or while its header is not whole, the header's. */
size_t connect_frame_size(const char *data, size_t size);
/* The object in a request's one frame, owned by the caller; or NULL with a `bad_request`. */
json_t *connect_parse_request(const char *data, size_t size, struct failure *failure);
void connect_append_frame(struct buffer *out, enum connect_flag flag, const json_t *message);

#endif
