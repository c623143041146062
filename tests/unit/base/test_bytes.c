#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "kernelgate/table.h"
#include "kernelgate/text.h"

static void a_buffer_refuses_what_passes_its_cap(void **state)
{
    struct buffer buffer = {.max_size = 4};
    assert_true(buffer_append_text(&buffer, "abc"));
    assert_false(buffer_append_text(&buffer, "de"));
    assert_false(buffer_printf(&buffer, "%d", 42));
    assert_null(buffer_reserve(&buffer, SIZE_MAX));
    assert_string_equal(buffer.data, "abc");
    buffer_free(&buffer);
}

static void a_buffer_is_a_queue_of_bounded_size(void **state)
{
    struct buffer buffer = {0};
    unsigned seed = 7;
    unsigned char written = 0, read = 0;
    for (int step = 0; step < 20000; step++) {
        for (int count = rand_r(&seed) % 40; count > 0 && buffer.size < 1000; count--, written++)
            buffer_append(&buffer, &written, 1);
        size_t taken = rand_r(&seed) % (buffer.size + 1) / 4;
        for (size_t i = 0; i < taken; i++)
            assert_int_equal((unsigned char)buffer.data[i], read++);
        buffer_consume(&buffer, taken);
    }
    assert_in_range(buffer.capacity, 1, 4096);
    buffer_free(&buffer);
}

static void bad_utf8_is_replaced_and_its_neighbours_kept(void **state)
{
    static const char BYTES[] = "caf\xE9 \xED\xA0\x80|\xF0\x9F\x99|\xC3\xA9";
    struct buffer out = {0};
    utf8_append_repaired(&out, BYTES, sizeof BYTES - 1);
    assert_string_equal(out.data, "caf\uFFFD \uFFFD\uFFFD\uFFFD|\uFFFD|\u00E9");
    buffer_free(&out);
}

static void only_a_cut_character_is_held_back(void **state)
{
    assert_int_equal(utf8_whole_length("a\xF0\x9F\x99", 4), 1);
    assert_int_equal(utf8_whole_length("a\xF0\x9F\x99\x82", 5), 5);
    assert_int_equal(utf8_whole_length("a\xFF", 2), 2);
}

static void escape_sequences_are_removed(void **state)
{
    static const char COLOURED[] = "\x1B[1;31mred\x1B[0m \x1B]8;;link\x1B\\text\x1B(B!";
    struct buffer out = {0};
    text_append_plain(&out, COLOURED, sizeof COLOURED - 1);
    assert_string_equal(out.data, "red text!");
    buffer_free(&out);
}

static void base64_comes_back_the_same_at_every_length(void **state)
{
    unsigned char bytes[300];
    for (size_t size = 1; size <= sizeof bytes; size++) {
        struct buffer text = {0}, back = {0};
        bytes[size - 1] = (unsigned char)(size * 89);
        base64_append(&text, bytes, size);
        assert_true(base64_append_decoded(&back, text.data, text.size));
        assert_int_equal(back.size, size);
        assert_memory_equal(back.data, bytes, size);
        assert_false(base64_append_decoded(&back, text.data, text.size - 1));
        buffer_free(&text);
        buffer_free(&back);
    }
}

static void base64_is_strict_except_for_line_breaks(void **state)
{
    struct buffer out = {0};
    assert_true(base64_append_decoded(&out, "aGVs\nbG8=\n", 10));
    assert_false(base64_append_decoded(&out, "aGVs-bG8", 8));
    assert_false(base64_append_decoded(&out, "a*b?", 4));
    base64_append(&out, "hi", 2);
    assert_string_equal(out.data, "helloaGk=");
    buffer_free(&out);
}

static void remove_second(void *value, void *table)
{
    ++*(int *)value;
    table_remove(table, "second");
}

static void a_table_skips_what_is_removed_during_a_visit(void **state)
{
    struct table table = {0};
    int first = 0, second = 0;
    table_put(&table, "first", &first);
    table_put(&table, "second", &second);
    table_each(&table, remove_second, &table);
    assert_int_equal(first, 1);
    assert_int_equal(second, 0);
    assert_ptr_equal(table_first(&table), &first);
    table_free(&table);
}

static void a_move_joins_two_buffers_in_place_if_there_is_room(void **state)
{
    for (size_t room = 3; room <= 4; room++) {
        struct buffer to = {0}, from = {0};
        buffer_append_text(&to, "head");
        buffer_printf(&from, "%.*sbody", (int)room, "....");
        buffer_consume(&from, room);
        const char *body = from.data;
        buffer_move(&to, &from);
        assert_string_equal(to.data, "headbody");
        assert_int_equal(to.size, 8);
        assert_null(from.data);
        if (room == 4)
            assert_ptr_equal(to.data + 4, body);
        buffer_free(&to);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_move_joins_two_buffers_in_place_if_there_is_room),
        cmocka_unit_test(a_buffer_refuses_what_passes_its_cap),
        cmocka_unit_test(a_buffer_is_a_queue_of_bounded_size),
        cmocka_unit_test(bad_utf8_is_replaced_and_its_neighbours_kept),
        cmocka_unit_test(only_a_cut_character_is_held_back),
        cmocka_unit_test(escape_sequences_are_removed),
        cmocka_unit_test(base64_comes_back_the_same_at_every_length),
        cmocka_unit_test(base64_is_strict_except_for_line_breaks),
        cmocka_unit_test(a_table_skips_what_is_removed_during_a_visit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
