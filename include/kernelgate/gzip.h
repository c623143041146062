/* To and from gzip, by zlib. Safe on any thread. */
#ifndef KERNELGATE_GZIP_H
#define KERNELGATE_GZIP_H

#include "kernelgate/buffer.h"

/* Favours speed. False past the buffer's cap. */
bool gzip_append(struct buffer *out, const void *data, size_t size);
/* False past the buffer's cap, or if `data` is not whole gzip. */
bool gzip_append_decoded(struct buffer *out, const void *data, size_t size);

/* Decodes gzip that arrives in pieces, only as fast as the result is taken. */
struct gunzip;

struct gunzip *gunzip_new(void);
/* Accepts NULL. */
void gunzip_free(struct gunzip *gunzip);
/* Consumes from `in`, and gives how many bytes it put in `out`: 0 if it needs more, -1 if it is not gzip. */
long gunzip_read(struct gunzip *gunzip, struct buffer *in, void *out, unsigned size);
/* Whether what it has consumed ends where gzip may. */
bool gunzip_is_whole(const struct gunzip *gunzip);

#endif
