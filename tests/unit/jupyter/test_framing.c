#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>
#include <string.h>

#include "gateway/doors/jupyter/framing.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"

static struct buffer frame_with_buffers(bool v1)
{
    const struct buffer buffers[] = {{.data = "\0\xff", .size = 2}, {0}};
    const struct framing_message message = {"shell",
                                            "1",
                                            "comm_msg",
                                            json_span_of("{\"msg_id\":\"1\",\"msg_type\":\"comm_msg\"}"),
                                            json_span_of("{}"),
                                            json_span_of("{}"),
                                            json_span_of("{\"comm_id\":\"c\"}"),
                                            buffers,
                                            COUNT_OF(buffers)};
    struct buffer frame = {0};
    assert_true(framing_write(&frame, &message, v1));
    return frame;
}

static void both_framings_carry_buffers(void **state)
{
    for (int v1 = 0; v1 <= 1; v1++) {
        struct buffer frame = frame_with_buffers(v1);
        assert_memory_equal(frame.data, v1 ? "\x08\0\0\0\0\0\0\0" : "\0\0\0\x03\0\0\0\x10", 8);
        struct failure failure;
        json_t *message = framing_parse(frame.data, frame.size, true, v1, &failure);
        json_t *expected = json_pack("[s s]", "AP8=", "");
        assert_string_equal(json_get_text(json_object_get(message, "content"), "comm_id"), "c");
        assert_true(json_equal(json_object_get(message, "buffers"), expected));
        json_decref(expected);
        json_decref(message);
        buffer_free(&frame);
    }
}

static void cut_frames_and_stray_offsets_are_refused(void **state)
{
    for (int v1 = 0; v1 <= 1; v1++) {
        struct buffer frame = frame_with_buffers(v1);
        struct failure failure;
        for (size_t size = 0; size < frame.size; size++) {
            char *cut = memory_copy(frame.data, size); /* So that the sanitizer sees a read past it. */
            assert_null(framing_parse(cut, size, true, v1, &failure));
            free(cut);
        }
        for (size_t i = 0; i < (v1 ? 16U : 8U); i++) {
            frame.data[i] ^= (char)0x80;
            assert_null(framing_parse(frame.data, frame.size, true, v1, &failure));
            frame.data[i] ^= (char)0x80;
        }
        buffer_free(&frame);
    }
}

static void members_are_found_past_awkward_strings(void **state)
{
    struct json_span values[3];
    json_span_find_members(json_span_of("{\"a\":\"\\\\\",\"x\":{\"b\":[\"}\\\",\"]},\"b\":12}"),
                           (const char *[]){"b", "x", "y", NULL}, values);
    assert_int_equal(values[0].size, 2);
    assert_memory_equal(values[0].data, "12", 2);
    assert_int_equal(values[1].size, strlen("{\"b\":[\"}\\\",\"]}"));
    assert_null(values[2].data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_framings_carry_buffers),
        cmocka_unit_test(cut_frames_and_stray_offsets_are_refused),
        cmocka_unit_test(members_are_found_past_awkward_strings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
