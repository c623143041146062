/* Redis URLs, and the frames that cross Redis. */
#include <assert.h>
#include <stdlib.h>

#include "common/bus/address.h"
#include "common/bus/frames.h"
#include "kernelgate/memory.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bus_frame frame;
    if (bus_frame_parse((const char *)data, size, ENVELOPE_WORDS, &frame))
        assert(frame.rest + frame.rest_size == (const char *)data + size);

    struct redis_url url;
    struct failure failure;
    char *text = memory_copy(data, size);
    if (redis_url_parse(text, &url, &failure) == 0)
        assert(url.endpoint.host[0] != '\0' && url.database >= 0);
    free(text);
    return 0;
}
