#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "gateway/doors/e2b/multipart.h"

static const char body[] =
    "preamble\r\n--b\r\nContent-Disposition: form-data; name=\"x; filename=no\"; filename=\"a;%22b\"\r\n\r\n"
    "one\r\n--\r\n-b\r\n--b\r\ncontent-disposition: form-data; name=note\r\n\r\n\r\n--b--\r\nepilogue";

/* What the parser makes of the first `size` bytes, given `step` at a time. */
static char *trace(const char *text, size_t size, size_t step)
{
    struct multipart parser;
    struct buffer out = {0};
    assert_true(multipart_init(&parser, "Multipart/form-data; charset=x; Boundary=\"b\""));
    enum multipart_step next = MULTIPART_MORE;
    for (size_t at = 0; at < size && next == MULTIPART_MORE; at += step) {
        multipart_feed(&parser, text + at, step < size - at ? step : size - at);
        while ((next = multipart_next(&parser)) != MULTIPART_MORE && next < MULTIPART_END) {
            if (next == MULTIPART_BEGIN)
                buffer_printf(&out, "[%s:", parser.filename ? parser.filename : "-");
            else if (next == MULTIPART_DATA)
                buffer_append(&out, parser.data, parser.size);
            else
                buffer_append_text(&out, "]");
        }
    }
    buffer_append_text(&out, next == MULTIPART_END ? "end" : next == MULTIPART_BROKEN ? "broken" : "more");
    multipart_free(&parser);
    return buffer_take(&out);
}

static void test_any_split_reads_the_same(void **state)
{
    for (size_t step = 1; step <= strlen(body); step++) {
        char *seen = trace(body, strlen(body), step);
        assert_string_equal(seen, "[a;\"b:one\r\n--\r\n-b][-:]end");
        free(seen);
    }
}

static void test_a_body_that_is_cut_never_ends(void **state)
{
    for (size_t size = 0; size < (size_t)(strstr(body, "\r\nepilogue") - body); size++) {
        char *seen = trace(body, size, 7);
        assert_string_equal(seen + strlen(seen) - 4, "more");
        free(seen);
    }
}

static void test_endless_headers_are_refused(void **state)
{
    char text[20000] = "--b\r\n";
    memset(text + 5, 'h', sizeof text - 5);
    char *seen = trace(text, sizeof text, 1000);
    assert_string_equal(seen, "broken");
    free(seen);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_any_split_reads_the_same),
        cmocka_unit_test(test_a_body_that_is_cut_never_ends),
        cmocka_unit_test(test_endless_headers_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
