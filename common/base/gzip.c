#include "kernelgate/gzip.h"

#include <limits.h>
#include <stdlib.h>
#define ZLIB_CONST
#include <zlib.h>

#include "kernelgate/memory.h"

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

struct gunzip {
    z_stream stream;
    bool is_whole;
};

struct gunzip *gunzip_new(void)
{
    struct gunzip *gunzip = memory_new(sizeof *gunzip);
    /* If this fails, so does each inflate. */
    (void)inflateInit2(&gunzip->stream, GZIP_WINDOW_BITS);
    return gunzip;
}

void gunzip_free(struct gunzip *gunzip)
{
    if (gunzip)
        inflateEnd(&gunzip->stream);
    free(gunzip);
}

long gunzip_read(struct gunzip *gunzip, struct buffer *in, void *out, unsigned size)
{
    z_stream *stream = &gunzip->stream;
    stream->next_out = out;
    stream->avail_out = size;
    do {
        if (gunzip->is_whole && in->size == 0)
            break;
        /* One gzip member may follow another. */
        if (gunzip->is_whole)
            inflateReset(stream);
        uInt given = stream->avail_in = in->size < UINT_MAX ? (uInt)in->size : UINT_MAX;
        stream->next_in = (const Bytef *)in->data;
        int status = inflate(stream, Z_NO_FLUSH);
        if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
            return -1;
        if (given > 0)
            buffer_consume(in, given - stream->avail_in);
        gunzip->is_whole = status == Z_STREAM_END;
    } while (stream->avail_out > 0 && in->size > 0);
    return (long)(size - stream->avail_out);
}

bool gunzip_is_whole(const struct gunzip *gunzip)
{
    return gunzip->is_whole;
}
