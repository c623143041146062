/* Each test makes up a /proc and a /sys. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "kernelgate/cgroup.h"
#include "kernelgate/file.h"
#include "kernelgate/host_memory.h"
#include "kernelgate/text.h"
#include "worker/volume/beneath.h"

static char *root;

static void put(const char *folder, const char *name, const char *text)
{
    char *parent = text_format("%s/%s", root, folder), *path = text_format("%s/%s", parent, name);
    assert_int_equal(folder_make(parent, 0700), 0);
    assert_int_equal(file_replace(path, text, strlen(text), 0600), 0);
    free(parent);
    free(path);
}

static int set_up(void **state)
{
    root = mkdtemp(text_copy("/tmp/kernelgate-memory-XXXXXX"));
    put("proc", "meminfo", "MemTotal:        9000 kB\nMemFree:  10 kB\nMemAvailable:    8000 kB\n");
    return 0;
}

static int tear_down(void **state)
{
    int rv = beneath_remove(AT_FDCWD, root);
    free(root);
    return rv;
}

static void without_a_limit_the_host_counts(void **state)
{
    assert_int_equal(host_available_bytes_beneath(root), 8192000);
    put("proc/self", "cgroup", "4:memory:/\n0::/\n");
    put("sys/fs/cgroup", "memory.max", "max\n");
    put("sys/fs/cgroup/memory", "memory.limit_in_bytes", "9223372036854771712\n");
    assert_int_equal(host_available_bytes_beneath(root), 8192000);
}

static void the_tightest_group_counts_and_its_cache_is_room(void **state)
{
    put("proc/self", "cgroup", "0::/pod/worker\n");
    put("sys/fs/cgroup/pod/worker", "memory.max", "5000\n");
    put("sys/fs/cgroup/pod/worker", "memory.current", "4000\n");
    put("sys/fs/cgroup/pod/worker", "memory.stat",
        "anon 3000\nfile 900\ninactive_file 500\nactive_file 200\n");
    assert_int_equal(host_available_bytes_beneath(root), 1700);
    put("sys/fs/cgroup/pod", "memory.max", "6000\n");
    put("sys/fs/cgroup/pod", "memory.current", "5900\n");
    assert_int_equal(host_available_bytes_beneath(root), 100);
    put("sys/fs/cgroup/pod", "memory.current", "6100\n");
    assert_int_equal(host_available_bytes_beneath(root), 0);
}

static void a_version_1_container_sees_its_group_at_the_top(void **state)
{
    put("proc/self", "cgroup", "5:pids:/docker/abc\n4:memory:/docker/abc\n0::/\n");
    put("sys/fs/cgroup/memory", "memory.limit_in_bytes", "5000\n");
    put("sys/fs/cgroup/memory", "memory.usage_in_bytes", "4000\n");
    put("sys/fs/cgroup/memory", "memory.stat", "cache 1\ninactive_file 1\ntotal_inactive_file 300\n");
    assert_int_equal(host_available_bytes_beneath(root), 1300);
}

static void a_cpu_quota_above_the_group_counts_and_is_rounded_up(void **state)
{
    put("proc/self", "cgroup", "0::/pod/worker\n");
    put("sys/fs/cgroup/pod/worker", "cpu.max", "max 100000\n");
    assert_true(cgroup_cpu_limit(root) == INT64_MAX);
    put("sys/fs/cgroup/pod", "cpu.max", "250000 100000\n");
    assert_int_equal(cgroup_cpu_limit(root), 3);
}

static void a_group_that_is_killed_whole_is_noticed(void **state)
{
    assert_false(cgroup_is_killed_whole(root));
    put("proc/self", "cgroup", "0::/\n");
    put("sys/fs/cgroup", "memory.oom.group", "0\n");
    assert_false(cgroup_is_killed_whole(root));
    put("sys/fs/cgroup", "memory.oom.group", "1\n");
    assert_true(cgroup_is_killed_whole(root));
}

static void kills_are_counted_in_the_own_group_or_else_on_the_host(void **state)
{
    assert_int_equal(host_oom_kills_beneath(root), 0);
    put("proc", "vmstat", "pgfault 3\noom_kill 9\n");
    put("proc/self", "cgroup", "0::/pod/worker\n");
    assert_int_equal(host_oom_kills_beneath(root), 9);
    put("sys/fs/cgroup/pod", "memory.events", "oom 7\noom_kill 5\n");
    put("sys/fs/cgroup/pod/worker", "memory.events", "oom 4\noom_kill 2\noom_group_kill 0\n");
    assert_int_equal(host_oom_kills_beneath(root), 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(without_a_limit_the_host_counts, set_up, tear_down),
        cmocka_unit_test_setup_teardown(the_tightest_group_counts_and_its_cache_is_room, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_version_1_container_sees_its_group_at_the_top, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_cpu_quota_above_the_group_counts_and_is_rounded_up, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_group_that_is_killed_whole_is_noticed, set_up, tear_down),
        cmocka_unit_test_setup_teardown(kills_are_counted_in_the_own_group_or_else_on_the_host, set_up,
                                        tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
