#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "gateway/toolbox/deadline.h"
#include "gateway/toolbox/keywords.h"
#include "gateway/toolbox/screen.h"
#include "kernelgate/schema.h"
#include "kernelgate/text.h"

static void expect_screen(const char *written, const char *expected)
{
    struct buffer shown = {0};
    screen_render(&shown, written, strlen(written));
    assert_string_equal(shown.data, expected);
    buffer_free(&shown);
}

static void a_progress_bar_leaves_its_last_state(void **state)
{
    expect_screen("start\n\r  0%\r 50%\r100%\nend", "start\n100%\nend");
    expect_screen("one\r\ntwo\r\n", "one\ntwo\n");
    expect_screen("99%\r", "99%");
    expect_screen("é|\b/\b-\b\b!", "!");
    expect_screen("", "");
}

static void nested_bars_leave_a_line_each(void **state)
{
    expect_screen("\router 0\n\rinner 0\033[A\n\rinner 9\033[A\router 1\n\rinner 5\033[A\n\n",
                  "outer 1\ninner 5\n");
    expect_screen("a\033[99999999999999999999Ab", "ab");
}

static void colours_and_links_are_removed(void **state)
{
    expect_screen("\033[1;31mred\033[0m \033]8;;http://x\033\\link\033]8;;\033\\", "red link");
    expect_screen("done\r\033[0m\n", "done\n");
    expect_screen("cut\033[3", "cut");
}

static void many_lines_pass_unchanged(void **state)
{
    struct buffer lines = {0};
    for (int i = 0; i < 200; i++)
        buffer_printf(&lines, "%.*s\n", i % 4, "abc");
    expect_screen(lines.data, lines.data);
    buffer_free(&lines);
}

static void a_flood_is_rendered_at_both_ends_and_kept_whole(void **state)
{
    struct buffer written = {0}, expected = {0};
    buffer_append_text(&written, "0%\r100%\n");
    buffer_append_text(&expected, "100%\n");
    for (int i = 0; i < 400000; i++) {
        buffer_printf(&written, "%d\t\u20AC\n", i);
        buffer_printf(&expected, "%d\t\u20AC\n", i);
    }
    buffer_append_text(&written, "\033[31m0%\rend");
    buffer_append_text(&expected, "end");
    expect_screen(written.data, expected.data);
    buffer_free(&written);
    buffer_free(&expected);
}

static void a_cut_keeps_both_ends_and_splits_no_character(void **state)
{
    struct buffer text = {0};
    buffer_append_text(&text, "<");
    for (int i = 0; i < 100; i++)
        buffer_append_text(&text, "€");
    buffer_append_text(&text, ">");
    for (size_t limit = 10; limit <= text.size; limit++) {
        struct buffer kept = {0};
        assert_int_equal(screen_append_cut(&kept, text.data, text.size, limit, "Advice."), limit < text.size);
        assert_true(utf8_is_valid(kept.data, kept.size));
        assert_true(kept.data[0] == '<' && kept.data[kept.size - 1] == '>');
        assert_true(kept.size < limit + 80);
        buffer_free(&kept);
    }
    buffer_free(&text);
}

static void every_keyword_must_occur_in_any_case(void **state)
{
    json_t *entry = json_pack("{ss ss ss}", "code", "ÉTÉ = load()", "output", "Größe 销售", "id", "hidden");
    assert_true(keywords_match(" été\tGRÖßE 销售 ", entry, CHOICES("code", "output")));
    assert_false(keywords_match("été winter", entry, CHOICES("code", "output")));
    assert_false(keywords_match("hidden", entry, CHOICES("code", "output")));
    json_t *excerpt = keywords_excerpt("销售", entry, CHOICES("code", "output"), 6);
    assert_string_equal(json_string_value(excerpt), "e 销售");
    json_decref(excerpt);
    json_decref(entry);
}

static int64_t seconds(const char *deadline)
{
    int64_t unix_ms;
    return deadline_parse(deadline, &unix_ms) ? unix_ms / 1000 : -1;
}

static void deadlines_are_iso_8601(void **state)
{
    assert_int_equal(seconds("1970-01-01"), 86399);
    assert_int_equal(seconds("1970-01-01T02:00"), 7200);
    assert_int_equal(seconds("1970-01-01 02:00:05.250Z"), 7205);
    assert_int_equal(seconds("1970-01-01T02:00:00+01:30"), 1800);
    for (const char *const *bad =
             CHOICES("tomorrow", "2030-02-30", "30-01-01", "2030-01-01T25:00", "2030-01-01x", "");
         *bad; bad++)
        assert_int_equal(seconds(*bad), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_progress_bar_leaves_its_last_state),
        cmocka_unit_test(nested_bars_leave_a_line_each),
        cmocka_unit_test(colours_and_links_are_removed),
        cmocka_unit_test(many_lines_pass_unchanged),
        cmocka_unit_test(a_flood_is_rendered_at_both_ends_and_kept_whole),
        cmocka_unit_test(a_cut_keeps_both_ends_and_splits_no_character),
        cmocka_unit_test(every_keyword_must_occur_in_any_case),
        cmocka_unit_test(deadlines_are_iso_8601),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
