#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "kernelgate/text.h"
#include "worker/machine/output.h"

struct sent {
    struct buffer text;
    int64_t dropped;
};

static void on_text(void *context, int stream, const char *text, size_t size)
{
    assert_true(utf8_is_valid(text, size));
    buffer_append(&((struct sent *)context)->text, text, size);
}

static void on_dropped(void *context, int64_t bytes)
{
    ((struct sent *)context)->dropped += bytes;
}

static const struct output_sink sink = {on_text, on_dropped};

static void a_flood_keeps_its_head_and_tail_and_counts_the_rest(void **state)
{
    struct sent sent = {0};
    struct output output = {.sink = &sink, .context = &sent, .limit_bytes = 10};
    for (int i = 0; i < 10000; i++)
        output_write(&output, 5, 0, "€€€", 9);
    output_write(&output, 6, 0, "end", 3);
    assert_string_equal(sent.text.data, "€€€");
    assert_int_equal(output.flush_at_ms, 5 + OUTPUT_TAIL_INTERVAL_MS);
    output_flush(&output);
    assert_in_range(sent.text.size, OUTPUT_TAIL_BYTES, OUTPUT_TAIL_BYTES + 9);
    assert_string_equal(sent.text.data + sent.text.size - 6, "€end");
    assert_int_equal(sent.text.size + sent.dropped, 90003);
    buffer_free(&sent.text);
}

static void past_the_limit_only_a_small_ending_is_admitted(void **state)
{
    struct sent sent = {0};
    struct output output = {.sink = &sink, .context = &sent, .limit_bytes = 100};
    assert_true(output_admit(&output, 1, 100, false));
    assert_false(output_admit(&output, 1, 7, false));
    assert_false(output_admit(&output, 1, OUTPUT_ENDING_BYTES + 1, true));
    assert_true(output_admit(&output, 1, OUTPUT_ENDING_BYTES, true));
    assert_int_equal(sent.dropped, OUTPUT_ENDING_BYTES + 8);
    assert_false(output_admit(&output, 1, 1, true));
    output_reset(&output);
    assert_true(output_admit(&output, 1, 100, false));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_flood_keeps_its_head_and_tail_and_counts_the_rest),
        cmocka_unit_test(past_the_limit_only_a_small_ending_is_admitted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
