/* The request parser, targets and route patterns. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "gateway/http/parser.h"
#include "gateway/http/target.h"

static const char CHUNKED[] =
    "POST /a?b HTTP/1.1\r\nX-Twice: 1 \r\nx-twice: 2\r\nEmpty:\r\nCookie: a=1\r\nCookie: b=2\r\n"
    "Transfer-Encoding: chunked\r\n\r\n2\r\nab\r\n1\r\nc\r\n0\r\nAuthorization: trailer\r\n\r\nNEXT";

static void a_request_reads_the_same_however_it_is_cut(void **state)
{
    for (size_t piece = 1; piece < sizeof CHUNKED; piece++) {
        struct http_parser *parser = http_parser_new();
        struct buffer body = {0};
        enum parse_step step = PARSE_MORE;
        size_t at = 0;
        while (step == PARSE_MORE || step == PARSE_HEAD) {
            size_t used = 0, left = strlen(CHUNKED) - at;
            step = http_parser_feed(parser, CHUNKED + at, left < piece ? left : piece, &used, &body);
            at += used;
        }
        assert_int_equal(step, PARSE_COMPLETE);
        assert_string_equal(CHUNKED + at, "NEXT");
        assert_string_equal(body.data, "abc");

        struct http_head head = http_parser_take_head(parser);
        assert_string_equal(head.target, "/a?b");
        assert_string_equal(json_get_text(head.headers, "x-twice"), "1, 2");
        assert_string_equal(json_get_text(head.headers, "empty"), "");
        assert_string_equal(json_get_text(head.headers, "cookie"), "a=1; b=2");
        assert_null(json_get_text(head.headers, "authorization"));
        http_head_free(&head);
        buffer_free(&body);
        http_parser_free(parser);
    }
}

static void an_endless_head_is_too_large(void **state)
{
    struct http_parser *parser = http_parser_new();
    size_t used = 0, total = 0;
    enum parse_step step = http_parser_feed(parser, "GET /", 5, &total, NULL);
    for (; step == PARSE_MORE; total += used)
        step = http_parser_feed(parser, "aaaaaaa", 7, &used, NULL);
    assert_int_equal(step, PARSE_TOO_LARGE);
    assert_int_equal(total, HTTP_MAX_HEAD_BYTES);
    http_parser_free(parser);
}

static void a_target_is_decoded_once_after_it_is_split(void **state)
{
    struct target target;
    struct failure failure;
    json_t *params = json_object();
    assert_int_equal(target_parse(&target, "http://host/prefix//s/a%2Fb/x+y/%2541/100%?q=a+b%26c;d&bare&q2=",
                                  "/prefix", &failure),
                     0);
    assert_true(target_match(&target, "/s/{name}/{path...}", params) > 0);
    assert_string_equal(json_get_text(params, "name"), "a/b");
    assert_string_equal(json_get_text(params, "path"), "x+y/%41/100%");
    assert_string_equal(json_get_text(target.arguments, "q"), "a b&c;d");
    assert_string_equal(json_get_text(target.arguments, "bare"), "");
    target_free(&target);
    json_decref(params);

    assert_int_equal(target_parse(&target, "/prefixed", "/prefix", &failure), 0);
    assert_string_equal(target.path, "/prefixed");
    target_free(&target);

    static const char *const broken[] = {"/%00", "/%ff", "/?%ff=1", "/?a=%00"};
    for (size_t i = 0; i < 4; i++) {
        assert_int_equal(target_parse(&target, broken[i], "", &failure), FAILURE_BAD_REQUEST);
        target_free(&target);
    }
}

static void the_more_literal_pattern_ranks_higher(void **state)
{
    static const char *const best_first[] = {"/a/b",         "/a/b/{rest...}", "/a/{x}",
                                             "/a/{rest...}", "/{x}/b",         "/{rest...}"};
    struct target target;
    struct failure failure;
    target_parse(&target, "/a/b/", "", &failure);
    for (size_t i = 1; i < 6; i++)
        assert_in_range(target_match(&target, best_first[i], NULL), 1,
                        target_match(&target, best_first[i - 1], NULL) - 1);
    assert_int_equal(target_match(&target, "/a", NULL), 0);
    assert_int_equal(target_match(&target, "/a/b/{x}", NULL), 0);
    target_free(&target);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_reads_the_same_however_it_is_cut),
        cmocka_unit_test(an_endless_head_is_too_large),
        cmocka_unit_test(a_target_is_decoded_once_after_it_is_split),
        cmocka_unit_test(the_more_literal_pattern_ranks_higher),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
