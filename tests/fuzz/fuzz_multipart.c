/* A Content-Type on one line, then a multipart body, which must read the same however it is cut. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "gateway/doors/e2b/multipart.h"
#include "kernelgate/memory.h"

/* Writes down the parts. Returns whether the body was whole. */
static bool read_parts(const char *content_type, const char *body, size_t size, size_t piece,
                       struct buffer *parts)
{
    struct multipart parser;
    enum multipart_step step = multipart_init(&parser, content_type) ? MULTIPART_MORE : MULTIPART_BROKEN;
    for (size_t at = 0; at < size && step == MULTIPART_MORE; at += piece) {
        multipart_feed(&parser, body + at, MIN(piece, size - at));
        while ((step = multipart_next(&parser)) != MULTIPART_MORE && step < MULTIPART_END) {
            if (step == MULTIPART_DATA)
                buffer_append(parts, parser.data, parser.size);
            else if (step == MULTIPART_BEGIN)
                buffer_printf(parts, "<%s>", parser.filename ? parser.filename : "");
        }
    }
    multipart_free(&parser);
    return step == MULTIPART_END;
}

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    const char *line_end = memchr(data, '\n', size);
    if (!line_end)
        return 0;
    char *content_type = memory_copy(data, line_end - data);
    size_t body_size = data + size - line_end - 1;
    struct buffer at_once = {0}, in_pieces = {0};
    bool whole = read_parts(content_type, line_end + 1, body_size, body_size, &at_once);
    bool whole_in_pieces = read_parts(content_type, line_end + 1, body_size, 1 + size % 7, &in_pieces);
    assert(whole == whole_in_pieces);
    assert(!whole || (at_once.size == in_pieces.size &&
                      (at_once.size == 0 || memcmp(at_once.data, in_pieces.data, at_once.size) == 0)));
    buffer_free(&at_once);
    buffer_free(&in_pieces);
    free(content_type);
    return 0;
}
