/* A Connect request's frame. What is accepted reads the same once it is written again. */
#include <assert.h>

#include "gateway/doors/e2b/connect.h"

static void parse(const char *data, size_t size)
{
    struct failure failure;
    json_t *message = connect_parse_request(data, size, &failure);
    if (!message) {
        assert(failure.code == FAILURE_BAD_REQUEST);
        return;
    }
    struct buffer frame = {0};
    connect_append_frame(&frame, CONNECT_MESSAGE, message);
    json_t *again = connect_parse_request(frame.data, frame.size, &failure);
    assert(json_is_object(message) && json_equal(message, again));
    json_decref(again);
    json_decref(message);
    buffer_free(&frame);
}

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    parse(data, size);

    /* Most changes break the length, so the input is also tried behind a header that fits it. */
    struct buffer frame = {0};
    buffer_append(&frame, (unsigned char[]){CONNECT_MESSAGE, size >> 24, size >> 16, size >> 8, size}, 5);
    buffer_append(&frame, data, size);
    parse(frame.data, frame.size);
    buffer_free(&frame);
    return 0;
}
