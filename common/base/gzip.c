#include "kernelgate/gzip.h"

#include <limits.h>
#define ZLIB_CONST
#include <zlib.h>

enum {
    GZIP_WINDOW_BITS = MAX_WBITS + 16,
    MEMORY_LEVEL = 8,
    CHUNK_BYTES = 1 << 15
};

static bool pump(z_stream *stream, int (*step)(z_stream *, int), int flush, struct buffer *out)
{
    unsigned char chunk[CHUNK_BYTES];
    int status = Z_OK;
    while (status == Z_OK) {
        stream->next_out = chunk;
        stream->avail_out = sizeof chunk;
        status = step(stream, flush);
        if (!buffer_append(out, chunk, sizeof chunk - stream->avail_out))
            return false;
    }
    return status == Z_STREAM_END;
}

bool gzip_append(struct buffer *out, const void *data, size_t size)
{
    z_stream stream = {.next_in = data, .avail_in = (uInt)size};
    if (size > UINT_MAX || deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, MEMORY_LEVEL,
                                        Z_DEFAULT_STRATEGY) != Z_OK)
        return false;
    bool whole = pump(&stream, deflate, Z_FINISH, out);
    deflateEnd(&stream);
    return whole;
}

bool gzip_append_decoded(struct buffer *out, const void *data, size_t size)
{
    z_stream stream = {.next_in = data, .avail_in = (uInt)size};
    if (size > UINT_MAX || inflateInit2(&stream, GZIP_WINDOW_BITS) != Z_OK)
        return false;
    bool whole = pump(&stream, inflate, Z_NO_FLUSH, out);
    inflateEnd(&stream);
    return whole;
}
