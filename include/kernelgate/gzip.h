/* Whole buffers to and from gzip, by zlib. Safe on any thread. */
#ifndef KERNELGATE_GZIP_H
#define KERNELGATE_GZIP_H

#include "kernelgate/buffer.h"

/* Favours speed. False past the buffer's cap. */
bool gzip_append(struct buffer *out, const void *data, size_t size);
/* False past the buffer's cap, or if `data` is not whole gzip. */
bool gzip_append_decoded(struct buffer *out, const void *data, size_t size);

#endif
