/* What the next cell is told about losses that no cell of the user's saw. */
#include <stdio.h>
#include <string.h>

#include "kernelgate/buffer.h"
#include "kernelgate/text.h"
#include "tests/unit/machine/story.h"

/* Runs a cell to its end, and gives what its stderr began with, or "". */
static const char *told_to(const char *request)
{
    json_object_del(story.last, "stream");
    begin_cell(request);
    cell_ends("ok");
    const char *text = json_get_text(json_object_get(story.last, "stream"), "text");
    return text ? text : "";
}

static void notices_add_up_and_are_told_once(void **state)
{
    machine_add_notice(story.machine, NOTICE_OF_KERNEL, "First.");
    machine_add_notice(story.machine, NOTICE_OF_FILES, "Second.\n");
    machine_add_notice(story.machine, NOTICE_OF_KERNEL, "First.");
    assert_string_equal(told_to("{'id':'a'}"), "First.\nSecond.\n");
    assert_string_equal(told_to("{'id':'b'}"), "");
    assert_null(machine_export_notices(story.machine));
}

static void only_a_counted_cell_uses_them_up(void **state)
{
    machine_add_notice(story.machine, NOTICE_OF_KERNEL, "Lost.");
    assert_string_equal(told_to("{'id':'a','silent':true}"), "");
    assert_string_equal(told_to("{'id':'b','store_history':false}"), "Lost.\n");
    assert_string_equal(told_to("{'id':'c','store_history':false}"), "");
    assert_string_equal(told_to("{'id':'d'}"), "Lost.\n");
}

static void a_restart_leaves_those_about_files(void **state)
{
    machine_add_notice(story.machine, NOTICE_OF_KERNEL, "Variables.");
    machine_add_notice(story.machine, NOTICE_OF_FILES, "Files.");
    machine_drop_kernel_notices(story.machine);
    assert_string_equal(told_to("{'id':'a'}"), "Files.\n");
}

static void a_flood_keeps_the_first_and_the_last(void **state)
{
    for (int i = 0; i < 100; i++) {
        struct buffer text = {0};
        buffer_printf(&text, "Loss %d: ", i);
        while (text.size < 2 * (size_t)MACHINE_MAX_NOTICE_BYTES)
            buffer_append_text(&text, "é");
        machine_add_notice(story.machine, NOTICE_OF_KERNEL, text.data);
        buffer_free(&text);
    }
    const char *told = told_to("{'id':'a'}");
    assert_true(strlen(told) <= (size_t)MACHINE_MAX_NOTICES * (MACHINE_MAX_NOTICE_BYTES + 1));
    assert_true(text_starts_with(told, "Loss 0: ") && strstr(told, "Loss 99: "));
    assert_true(strstr(told, "é [...]\n") && strstr(told, "More was lost"));
}

static void a_crash_under_a_silent_cell_is_told_to_the_next(void **state)
{
    begin_cell("{'id':'a','silent':true}");
    kernel_dies(true, NULL);
    assert_non_null(strstr(told_to("{'id':'b'}"), "rolled back"));
}

static void a_rollback_between_cells_names_what_it_undid(void **state)
{
    told_to("{'id':'first'}");
    told_to("{'id':'second'}");
    kernel_dies(true, "second");
    const char *told = told_to("{'id':'third'}");
    assert_true(strstr(told, "second") && !strstr(told, "first"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORY(notices_add_up_and_are_told_once),
        STORY(only_a_counted_cell_uses_them_up),
        STORY(a_restart_leaves_those_about_files),
        STORY(a_flood_keeps_the_first_and_the_last),
        STORY(a_crash_under_a_silent_cell_is_told_to_the_next),
        STORY(a_rollback_between_cells_names_what_it_undid),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
