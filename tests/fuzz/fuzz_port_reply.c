/* A reply from a server in a session, in pieces whose size the first byte gives, then its headers. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "gateway/http/internal.h"
#include "gateway/ports/heads.h"
#include "tests/fuzz/http_pieces.h"

/* Whatever the server sent, each header is one line, and none of them frames the body. */
static void copy_headers(json_t *headers)
{
    struct exchange exchange = {0};
    heads_copy_reply(&exchange.request, headers);
    for (const char *line = exchange.reply_headers.data; line && *line != '\0';) {
        size_t length = strcspn(line, "\r\n");
        if (length == 0 || strncmp(line + length, "\r\n", 2) != 0 ||
            strncasecmp(line, "content-length:", strlen("content-length:")) == 0 ||
            strncasecmp(line, "transfer-encoding:", strlen("transfer-encoding:")) == 0 ||
            memchr(line, ' ', strcspn(line, ":")))
            abort();
        line += length + 2;
    }
    buffer_free(&exchange.reply_headers);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct http_parser *parser = http_parser_new_for_reply(size % 8 == 0);
    enum parse_step step = feed_in_pieces(parser, data, size);
    if (step == PARSE_COMPLETE || http_parser_ends_at_close(parser)) {
        struct http_head head = http_parser_take_head(parser);
        copy_headers(head.headers);
        http_head_free(&head);
    }
    http_parser_free(parser);
    return 0;
}
