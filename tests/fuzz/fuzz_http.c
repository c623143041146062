/* An HTTP request, in pieces whose size the first byte gives, then its target. */
#include <stdint.h>
#include <stdlib.h>

#include "gateway/http/parser.h"
#include "gateway/http/target.h"

static void read_target(const char *text)
{
    struct target target;
    struct failure failure;
    json_t *params = json_object();
    if (target_parse(&target, text, "/prefix", &failure) == 0)
        target_match(&target, "/v1/sessions/{session}/files/{path...}", params);
    target_free(&target);
    json_decref(params);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct http_parser *parser = http_parser_new();
    struct buffer body = {0};
    enum parse_step step = PARSE_MORE;
    for (size_t at = 1, used = 0; at < size && (step == PARSE_MORE || step == PARSE_HEAD); at += used) {
        size_t piece = size - at < data[0] + 1U ? size - at : data[0] + 1U;
        step = http_parser_feed(parser, (const char *)data + at, piece, &used, &body);
        if (used > piece || body.size > size)
            abort();
    }
    if (step == PARSE_COMPLETE) {
        struct http_head head = http_parser_take_head(parser);
        read_target(head.target);
        http_head_free(&head);
    }
    buffer_free(&body);
    http_parser_free(parser);
    return 0;
}
