/* An HTTP request, in pieces whose size the first byte gives, then its target and headers. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "gateway/doors/guard.h"
#include "gateway/http/internal.h"
#include "tests/fuzz/http_pieces.h"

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

static void read_headers(struct http_head head)
{
    static struct http_server server = {.address = "127.0.0.1:8787", .public_url = ""};
    static struct gateway gateway = {.loopback = true, .http = &server};
    if (!gateway.settings)
        gateway.settings = settings_new();
    struct exchange exchange = {.request.gateway = &gateway, .head = head, .texts = json_object()};
    const struct http_request *request = &exchange.request;
    struct failure failure;
    const char *cookie = guard_cookie(request);
    if ((cookie && strchr(cookie, ';')) || strpbrk(http_base_url(request), " \"<>@?#"))
        abort();
    http_header_lists(request, "accept", "text/event-stream");
    guard_authorization(request, "Bearer");
    guard_check_origin(request, &failure);
    json_decref(exchange.texts);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct http_parser *parser = http_parser_new();
    enum parse_step step = feed_in_pieces(parser, data, size);
    if (step == PARSE_COMPLETE) {
        struct http_head head = http_parser_take_head(parser);
        read_target(head.target);
        read_headers(head);
        http_head_free(&head);
    }
    http_parser_free(parser);
    return 0;
}
