#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "common/bus/frames.h"

static void splits_words_json_and_payload(void **state)
{
    static const char message[] = "ok 17 2\n{}\n\0raw";
    struct bus_frame frame;
    assert_true(bus_frame_parse(message, sizeof message - 1, REPLY_WORDS, &frame));
    assert_string_equal(frame.words[REPLY_KIND], "ok");
    assert_int_equal(bus_frame_integer(&frame, REPLY_NUMBER), 17);
    assert_int_equal(frame.json_size, 2);
    assert_int_equal(frame.rest_size, 5);
    assert_memory_equal(frame.rest, "\n\0raw", 5);
}

static void refuses_a_frame_that_is_cut_or_damaged(void **state)
{
    static const char whole[] = "3 stream e1 10\n{\"seq\": 3}";
    struct bus_frame frame;
    for (size_t size = 0; size < sizeof whole; size++)
        assert_int_equal(bus_frame_parse(whole, size, NEWS_WORDS, &frame), size == sizeof whole - 1);
    static const char *const damaged[] = {"ok 2\n{}", "ok 1 -2\n{}", "ok 1 18446744073709551618\n{}", NULL};
    for (const char *const *text = damaged; *text; text++)
        assert_false(bus_frame_parse(*text, strlen(*text), REPLY_WORDS, &frame));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(splits_words_json_and_payload),
                                       cmocka_unit_test(refuses_a_frame_that_is_cut_or_damaged)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
