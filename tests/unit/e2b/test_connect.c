#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "gateway/doors/e2b/connect.h"

static void assert_refused(const char *data, size_t size, const char *words)
{
    struct failure failure;
    assert_null(connect_parse_request(data, size, &failure));
    assert_int_equal(failure.code, FAILURE_BAD_REQUEST);
    assert_non_null(strstr(failure.message, words));
}

static void test_a_frame_reads_back_only_when_it_is_whole(void **state)
{
    struct failure failure;
    struct buffer frame = {0};
    json_t *sent = json_pack("{si}", "pid", 7);
    connect_append_frame(&frame, CONNECT_MESSAGE, sent);
    assert_memory_equal(frame.data, "\0\0\0\0\x09{\"pid\":7}", frame.size);
    json_t *read = connect_parse_request(frame.data, frame.size, &failure);
    assert_true(json_equal(read, sent));
    for (size_t size = 0; size < frame.size; size++)
        assert_refused(frame.data, size, "Connect message");
    connect_append_frame(&frame, CONNECT_MESSAGE, sent);
    assert_refused(frame.data, frame.size, "claims 9 bytes, but 23 follow");
    json_decref(read);
    json_decref(sent);
    buffer_free(&frame);
}

static void test_other_bodies_are_refused(void **state)
{
    assert_refused(NULL, 0, "uncompressed");
    assert_refused("\1\0\0\0\2{}", 7, "uncompressed");
    assert_refused("\0\0\0\0\2[]", 7, "JSON object");
    assert_refused("\0\0\0\0\2{{", 7, "not valid JSON");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_frame_reads_back_only_when_it_is_whole),
        cmocka_unit_test(test_other_bodies_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
