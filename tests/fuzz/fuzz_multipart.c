#include <stdint.h>

#include "gateway/doors/e2b/multipart.h"

/* The first byte is the size of the pieces in which the rest arrives. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct multipart parser;
    multipart_init(&parser, "multipart/form-data; boundary=b");
    for (size_t at = 1, step = size ? data[0] + 1 : 1; at < size; at += step) {
        multipart_feed(&parser, (const char *)data + at, step < size - at ? step : size - at);
        for (enum multipart_step next;
             (next = multipart_next(&parser)) != MULTIPART_MORE && next < MULTIPART_END;)
            continue;
    }
    multipart_free(&parser);
    return 0;
}
