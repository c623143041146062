/* Feeds an HTTP parser a fuzzer's input, in pieces whose size the first byte gives. */
#ifndef TESTS_FUZZ_HTTP_PIECES_H
#define TESTS_FUZZ_HTTP_PIECES_H

#include <stdint.h>
#include <stdlib.h>

#include "gateway/http/internal.h"

static inline enum parse_step feed_in_pieces(struct http_parser *parser, const uint8_t *data, size_t size)
{
    struct buffer body = {0};
    enum parse_step step = PARSE_MORE;
    for (size_t at = 1, used = 0; at < size && (step == PARSE_MORE || step == PARSE_HEAD); at += used) {
        size_t piece = size - at < data[0] + 1U ? size - at : data[0] + 1U;
        step = http_parser_feed(parser, (const char *)data + at, piece, &used, &body);
        if (used > piece || body.size > size)
            abort();
    }
    buffer_free(&body);
    return step;
}

#endif
