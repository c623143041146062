#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

#include "kernelgate/json.h"
#include "worker/link/timeline.h"

static struct timeline timeline;

static struct link_point *fork_point(void)
{
    timeline.present->socket = open("/dev/null", O_RDONLY | O_CLOEXEC);
    timeline.standby = timeline.present;
    timeline_prune(&timeline);
    return timeline.present;
}

static void run(const char *id, bool is_cell)
{
    static int64_t clock;
    struct timeline_step step = {.is_cell = is_cell, .began = ++clock};
    snprintf(step.execution, sizeof step.execution, "%s", id);
    timeline_advance(&timeline, &step);
}

static void run_and_fork(const char *ids)
{
    for (; *ids; ids++) {
        run((char[]){*ids, '\0'}, true);
        fork_point();
    }
}

static void go_to(struct link_point *point)
{
    timeline.present = timeline.standby = point;
    timeline_prune(&timeline);
}

/* Takes `ids`, and joins them. */
static void expect(json_t *ids, const char *expected)
{
    struct buffer joined = {0};
    for (size_t i = 0; i < json_array_size(ids); i++)
        buffer_append_text(&joined, json_string_value(json_array_get(ids, i)));
    assert_string_equal(joined.size ? joined.data : "", expected);
    buffer_free(&joined);
    json_decref(ids);
}

static int count_points(void)
{
    int count = 0;
    const struct link_point *state;
    TAILQ_FOREACH(state, &timeline.states, order)
    count += state->socket >= 0;
    return count;
}

static int free_timeline(void **state)
{
    timeline_free(&timeline);
    return 0;
}

static void without_a_history_only_the_standby_stays(void **state)
{
    timeline_init(&timeline, 0);
    run_and_fork("abc");
    assert_int_equal(timeline.count, 1);
    run("d", true);
    run("", false);
    run("e", false);
    expect(timeline_undoable(&timeline), "");
    expect(timeline_executions_apart(&timeline, timeline.present, timeline_nearest_point(&timeline)), "de");
}

static void a_history_keeps_a_point_before_each_of_its_cells(void **state)
{
    timeline_init(&timeline, 2);
    fork_point();
    run_and_fork("abc");
    run("quiet", false);
    fork_point();
    expect(timeline_undoable(&timeline), "bc");
    assert_int_equal(count_points(), 3);
}

static void a_branch_lasts_while_something_on_it_is_held(void **state)
{
    timeline_init(&timeline, 3);
    struct link_point *root = fork_point();
    root->holds++;
    run_and_fork("ab");
    struct link_point *left = timeline.present;
    left->holds++;
    go_to(root);
    run_and_fork("c");
    expect(timeline_executions_apart(&timeline, timeline.present, left), "c");
    expect(timeline_executions_apart(&timeline, left, timeline.present), "ab");
    assert_int_equal(timeline_parting(&timeline, left), timeline.present->step.began);
    assert_int_equal(count_points(), 4);

    run_and_fork("de");
    assert_int_equal(left->parent->socket, -1);
    left->holds--;
    timeline_prune(&timeline);
    assert_int_equal(timeline.count, 4);
}

static void a_long_run_after_a_mark_forgets_its_oldest_names(void **state)
{
    timeline_init(&timeline, 0);
    struct link_point *mark = fork_point();
    mark->holds++;
    run("first", true);
    int64_t began = timeline.present->step.began;
    for (int i = 0; i < 2 * TIMELINE_MAX_STATES; i++)
        run("x", true);
    assert_int_equal(timeline.count, TIMELINE_MAX_STATES);
    assert_ptr_equal(timeline_nearest_point(&timeline), mark);
    assert_int_equal(timeline_parting(&timeline, mark), began);
    expect(timeline_undoable(&timeline), "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(without_a_history_only_the_standby_stays, free_timeline),
        cmocka_unit_test_teardown(a_history_keeps_a_point_before_each_of_its_cells, free_timeline),
        cmocka_unit_test_teardown(a_branch_lasts_while_something_on_it_is_held, free_timeline),
        cmocka_unit_test_teardown(a_long_run_after_a_mark_forgets_its_oldest_names, free_timeline),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
