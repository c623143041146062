#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/link/cause.h"
#include "worker/link/frame.h"

/* The first byte is the frame's kind, and the rest its body. */
static void parse_as_frame(const char *data, size_t size)
{
    struct buffer bytes = {0};
    size_t body = size - 1;
    buffer_append(&bytes, (unsigned char[]){body, body >> 8, body >> 16, body >> 24}, 4);
    buffer_append(&bytes, data, size);
    struct frame frame;
    struct failure failure;
    if (frame_parse(bytes.data, bytes.size, &frame, &failure) == 0 && frame.members) {
        json_t *event = json_loadb(data + 1, body, JSON_ALLOW_NUL, NULL);
        assert(event); /* Every client must be able to read what is passed on. */
        json_t *stored = json_load_stored(data + 1, body);
        char *written = json_to_text(stored);
        json_t *read_back = json_parse_whole(written, strlen(written), &failure);
        assert(json_equal(read_back, event));
        json_decref(read_back);
        free(written);
        json_decref(stored);
        json_decref(event);
    }
    json_decref(frame.message);
    buffer_free(&bytes);
}

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    struct frame frame;
    struct failure failure;
    if (frame_parse(data, size, &frame, &failure) == 0)
        assert(frame.size <= size);
    json_decref(frame.message);
    if (size)
        parse_as_frame(data, size);
    char *report = memory_copy(data, size), *trace = cause_trace(report),
         *cause = cause_describe(11, 0, trace);
    assert(utf8_is_valid(cause, strlen(cause)));
    free(report);
    free(trace);
    free(cause);
    return 0;
}
