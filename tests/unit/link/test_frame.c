#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/link/cause.h"
#include "worker/link/frame.h"

enum {
    MESSAGE,
    DISPLAY,
    RESULT,
    CLEAR,
    ERROR
};

static struct buffer frame_of(int kind, const char *body)
{
    struct buffer bytes = {0};
    size_t size = strlen(body);
    buffer_append(&bytes, (unsigned char[]){size, size >> 8, size >> 16, size >> 24, kind}, FRAME_HEAD_BYTES);
    buffer_append_text(&bytes, body);
    return bytes;
}

static bool accepts(int kind, const char *body)
{
    struct buffer bytes = frame_of(kind, body);
    struct frame frame;
    struct failure failure;
    bool accepted = frame_parse(bytes.data, bytes.size, &frame, &failure) == 0 && frame.size == bytes.size;
    json_decref(frame.message);
    buffer_free(&bytes);
    return accepted;
}

static bool accepts_value(const char *value)
{
    char *body = text_format("{\"data\":{\"x\":%s},\"metadata\":{}}", value);
    bool accepted = accepts(RESULT, body);
    free(body);
    return accepted;
}

static void a_frame_waits_for_its_last_byte(void **state)
{
    struct buffer bytes = frame_of(CLEAR, "{\"wait\":true}");
    struct frame frame;
    struct failure failure;
    for (size_t size = 0; size < bytes.size; size++) {
        assert_int_equal(frame_parse(bytes.data, size, &frame, &failure), 0);
        assert_int_equal(frame.size, 0);
    }
    assert_int_equal(frame_parse(bytes.data, bytes.size, &frame, &failure), 0);
    assert_string_equal(frame.type, "clear");
    assert_int_equal(frame.members_size, strlen("\"wait\":true"));
    assert_memory_equal(frame.members, "\"wait\":true", frame.members_size);
    buffer_free(&bytes);
}

static void an_oversized_frame_is_refused_from_its_head(void **state)
{
    struct frame frame;
    struct failure failure;
    assert_int_equal(frame_parse("\0\0\0\x01\0", 5, &frame, &failure), FAILURE_TOO_LARGE);
    assert_int_equal(frame_parse("\0\0\0\x01\x01", 5, &frame, &failure), 0);
    assert_int_equal(frame_parse("\0\0\0\x02\x01", 5, &frame, &failure), FAILURE_TOO_LARGE);
    assert_int_equal(frame_parse("\0\0\0\0\x09", 5, &frame, &failure), FAILURE_BAD_REQUEST);
}

static void a_kernel_cannot_forge_members_or_approvals(void **state)
{
    assert_false(accepts(CLEAR, "{\"wait\":true,\"seq\":1}"));
    assert_false(accepts(CLEAR, "{\"wait\":true,\"wait\":false}"));
    assert_false(accepts(CLEAR, "{\"wait\":true},{\"wait\":true}"));
    assert_false(accepts(CLEAR, "{\"wait\":\ntrue}"));
    assert_false(accepts(DISPLAY, "{\"data\":{}}"));
    assert_false(accepts(ERROR, "{\"ename\":\"E\",\"evalue\":\"\",\"traceback\":[1]}"));
    assert_true(accepts(
        MESSAGE, "{\"type\":\"prompt\",\"token\":1,\"prompt\":{\"question\":\"\",\"kind\":\"text\"}}"));
    assert_false(accepts(
        MESSAGE, "{\"type\":\"prompt\",\"token\":1,\"prompt\":{\"question\":\"\",\"kind\":\"approval\"}}"));
    assert_false(accepts(MESSAGE, "{\"type\":\"finished\",\"status\":\"denied\"}"));
    assert_false(accepts(MESSAGE, "[]"));
}

static void values_pass_exactly_when_jansson_takes_them(void **state)
{
    static const char *const values[] = {
        "0",
        "-0.5e+3",
        "01",
        "1.",
        "-",
        "1e999",
        "NaN",
        "9223372036854775807",
        "9223372036854775808",
        "-9223372036854775808",
        "tru",
        "null",
        "[]",
        "[1,]",
        "{\"a\":[{}]}",
        "{\"a\"}",
        "{1:2}",
        "\"\\u0000\"",
        "{\"\\u0000\":1}",
        "\"\\ud83d\\ude42\"",
        "\"\\ud83d\"",
        "\"\\ude42\"",
        "\"\\u12\"",
        "\"\\q\"",
        "\"\t\"",
        "\"\xc3\xa9\"",
        "\"\xc3\"",
        "\"\xed\xa0\x80\"",
        "\"\\\\\"",
        "\"open",
    };
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        json_t *parsed = json_loads(values[i], JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
        if (accepts_value(values[i]) != (parsed != NULL))
            fail_msg("they differ on %s", values[i]);
        json_decref(parsed);
    }
}

static void nesting_is_bounded(void **state)
{
    char value[2 * JSON_MAX_DEPTH + 1] = {0};
    memset(value, '[', JSON_MAX_DEPTH);
    memset(value + JSON_MAX_DEPTH, ']', JSON_MAX_DEPTH);
    assert_false(accepts_value(value));
    value[2 * JSON_MAX_DEPTH - 10] = '\0';
    assert_true(accepts_value(value + 10));
}

static void a_death_names_the_users_line(void **state)
{
    char *trace = cause_trace("Fatal Python error: Segmentation fault\n\nStack (most recent call first):\n"
                              "  File \"/usr/lib/ctypes/\xff.py\", line 519 in string_at\n"
                              "  File \"<ipython-input-12-0a1b>\", line 3 in <module>\n"
                              "  File \"/run/kernelgate_kernel/shell.py\", line 9 in run_code\n"
                              "  File \"/lib/interactiveshell.py\", line 1 in run_ast_nodes\n");
    assert_string_equal(trace, "File /usr/lib/ctypes/\xef\xbf\xbd.py, line 519 in string_at\n"
                               "Cell In[12], line 3 in <module>\n");
    char *killed = cause_describe(SIGSEGV, 0, trace), *exited = cause_describe(0, 7, "");
    assert_string_equal(
        killed, "Python was killed by SIGSEGV (Segmentation fault) at Cell In[12], line 3 in <module>");
    assert_string_equal(exited, "Python exited with code 7");
    free(trace);
    free(killed);
    free(exited);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_frame_waits_for_its_last_byte),
        cmocka_unit_test(an_oversized_frame_is_refused_from_its_head),
        cmocka_unit_test(a_kernel_cannot_forge_members_or_approvals),
        cmocka_unit_test(values_pass_exactly_when_jansson_takes_them),
        cmocka_unit_test(nesting_is_bounded),
        cmocka_unit_test(a_death_names_the_users_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
