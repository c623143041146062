/* A request from a sign-on proxy, or to a session's port: the headers that we read, and those that we pass
 * on. */
#include <assert.h>
#include <string.h>

/* NOLINTBEGIN(bugprone-suspicious-include): their parsers are static. */
#include "gateway/doors/rest/events.c"
#include "gateway/ports/own_tokens.c"
/* NOLINTEND(bugprone-suspicious-include) */

#include "gateway/auth/port_grants.h"
#include "gateway/doors/e2b/e2b.h"
#include "gateway/doors/sign_on.h"
#include "gateway/http/address.h"
#include "gateway/ports/heads.h"
#include "gateway/ports/origin.h"
#include "kernelgate/user_name.h"
#include "tests/fuzz/http_pieces.h"

/* The server in the session reads one whole head, with the same framing, and with nothing that is ours. */
static void check_passed_on(const struct http_request *request)
{
    struct buffer text = {0}, body = {0};
    struct http_parser *parser = http_parser_new();
    size_t used;
    heads_write_request(request, NULL, &text);
    assert(strstr(text.data, "\r\n\r\n") == text.data + text.size - 4);
    enum parse_step step = http_parser_feed(parser, text.data, text.size, &used, &body);
    if (step == PARSE_HEAD || step == PARSE_COMPLETE) {
        struct exchange passed = {.head = http_parser_take_head(parser), .texts = json_object()};
        assert(passed.head.content_length == http_content_length(request));
        assert(!http_cookie(&passed.request, "kernelgate_sign_in_8787"));
        assert(!http_header(&passed.request, "x-email") && !http_header(&passed.request, "authorization"));
        json_decref(passed.texts);
        http_head_free(&passed.head);
    }
    http_parser_free(parser);
    buffer_free(&text);
    buffer_free(&body);
}

static void check_headers(struct http_request *request)
{
    struct failure failure;
    struct auth_result identity = {0};
    sign_on_identify(request, &identity);
    assert(identity.failure.code ||
           (user_name_is_stored(identity.caller.user) && !text_equal(identity.caller.user, OPERATOR_USER)));

    int64_t after = 0;
    assert(read_cursor(request, &after, &failure) != 0 || after >= 0);

    struct buffer decoded = {0};
    const char *token = candidate(request, "authorization", &decoded);
    assert(!token || strlen(token) <= strlen(http_header(request, "authorization")));
    buffer_free(&decoded);

    char *domain = port_origin_domain(request, &failure);
    assert(!domain || (text_starts_with(domain, "localhost") && !strpbrk(domain, "/@ ")));
    free(domain);

    const char *host = http_header(request, "host");
    if (!host)
        return;
    assert(!port_label_starts(host) || !e2b_owns_host(request->gateway, host));
    check_passed_on(request);
}

static struct gateway *gateway_behind_proxy(void)
{
    static struct http_server server = {.address = "127.0.0.1:8787", .public_url = ""};
    static struct gateway gateway = {.http = &server};
    if (!gateway.settings) {
        struct settings *settings = settings_new();
        assert(settings_set(settings, "auth.user_header", "X-Email", &(struct failure){0}) == 0);
        assert(settings_set(settings, "auth.trusted_proxies", "::1", &(struct failure){0}) == 0);
        gateway.settings = settings;
    }
    return &gateway;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct http_parser *parser = http_parser_new();
    if (feed_in_pieces(parser, data, size) == PARSE_COMPLETE) {
        struct exchange exchange = {.head = http_parser_take_head(parser), .peer = IN6ADDR_LOOPBACK_INIT};
        exchange.request = (struct http_request){gateway_behind_proxy(), exchange.head.method};
        exchange.texts = json_object();
        if (target_parse(&exchange.target, exchange.head.target, "", &(struct failure){0}) == 0)
            check_headers(&exchange.request);
        target_free(&exchange.target);
        json_decref(exchange.texts);
        http_head_free(&exchange.head);
    }
    http_parser_free(parser);
    return 0;
}
