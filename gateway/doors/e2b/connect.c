#include "gateway/doors/e2b/connect.h"

#include <arpa/inet.h>
#include <string.h>

enum {
    HEADER_BYTES = 5
};

size_t connect_frame_size(const char *data, size_t size)
{
    uint32_t length = 0;
    if (size >= HEADER_BYTES)
        memcpy(&length, data + 1, sizeof length);
    return HEADER_BYTES + (size_t)ntohl(length);
}

json_t *connect_parse_request(const char *data, size_t size, struct failure *failure)
{
    if (size < HEADER_BYTES || data[0] != CONNECT_MESSAGE) {
        failure_set(failure, FAILURE_BAD_REQUEST,
                    "The body must be one uncompressed Connect message in JSON.");
        return NULL;
    }
    size_t length = connect_frame_size(data, size) - HEADER_BYTES;
    if (length != size - HEADER_BYTES) {
        failure_set(failure, FAILURE_BAD_REQUEST, "The Connect message claims %zu bytes, but %zu follow.",
                    length, size - HEADER_BYTES);
        return NULL;
    }
    json_t *message = json_parse(data + HEADER_BYTES, length, failure);
    if (message && !json_is_object(message)) {
        failure_set(failure, FAILURE_BAD_REQUEST, "The Connect message must be a JSON object.");
        json_decref(message);
        return NULL;
    }
    return message;
}

void connect_append_frame(struct buffer *out, enum connect_flag flag, const json_t *message)
{
    size_t start = out->size;
    buffer_append(out, (char[HEADER_BYTES]){(char)flag}, HEADER_BYTES);
    json_append(out, message);
    uint32_t length = htonl(out->size - start - HEADER_BYTES);
    memcpy(out->data + start + 1, &length, sizeof length);
}
