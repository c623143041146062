/* Reads a multipart/form-data body as it arrives, holding no more than a part's headers or a boundary. */
#ifndef GATEWAY_DOORS_E2B_MULTIPART_H
#define GATEWAY_DOORS_E2B_MULTIPART_H

#include "kernelgate/buffer.h"

enum multipart_step {
    MULTIPART_MORE,  /* It needs more input. */
    MULTIPART_BEGIN, /* A part begins; see `filename`. */
    MULTIPART_DATA,  /* Some of its bytes; see `data` and `size`. */
    MULTIPART_PART_END,
    MULTIPART_END,
    MULTIPART_BROKEN,
};

struct multipart {
    /* Valid until the next call. */
    char *filename; /* NULL if the part has none. */
    const char *data;
    size_t size;

    struct buffer input;
    char *delimiter;
    int place;
};

/* False if `content_type`, which may be NULL, is not multipart with a boundary. Free the parser either way.
 */
bool multipart_init(struct multipart *parser, const char *content_type);
void multipart_free(struct multipart *parser);
void multipart_feed(struct multipart *parser, const char *data, size_t size);
/* END and BROKEN are final. */
enum multipart_step multipart_next(struct multipart *parser);

#endif
