/* Files on the host: a process's in /proc, a cgroup's, a volume's record, and the settings. */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>

#include "kernelgate/cgroup.h"
#include "kernelgate/host_memory.h"
#include "kernelgate/json.h"
#include "kernelgate/settings.h"
#include "tests/fuzz/choice.h"
#include "tests/fuzz/scratch.h"
#include "worker/sandbox/proc.h"
#include "worker/sandbox/process_tree.h"
#include "worker/volume/record.h"

static void put(const char *path, const char *data, size_t size)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND, 0600);
    assert(fd >= 0 && file_write_descriptor(fd, data, size) == 0);
    close(fd);
}

/* Its name is the part of those files that a process chooses. No name changes what is read beside it. */
static void check_process_name(const char *text, size_t size)
{
    pid_t pid = getpid();
    struct process_tree tree = {0};
    assert(prctl(PR_SET_NAME, text) == 0);
    assert(proc_state(pid, pid) == 'R' && proc_signals_exit(pid) && proc_family_cpu_ms(pid) >= 0);
    assert(!proc_began_after(pid, proc_mark_now()));
    process_tree_read(&tree, &pid, 1);
    assert(tree.count > 0 && tree.members[0].inner_pid == pid);
    assert(tree.members[0].threads > 0 && !tree.members[0].dead && !tree.members[0].killed);
    process_tree_free(&tree);
}

/* Whatever this process's group is called, the limits at the top apply. */
static void check_cgroup(const char *text, size_t size)
{
    scratch_begin();
    assert(folder_make(SCRATCH "/proc/self", 0700) == 0 && folder_make(SCRATCH "/sys/fs/cgroup", 0700) == 0);
    put(SCRATCH "/proc/self/cgroup", "0::/", strlen("0::/"));
    put(SCRATCH "/proc/self/cgroup", text, size);
    put(SCRATCH "/sys/fs/cgroup/cpu.max", "150000 100000\n", strlen("150000 100000\n"));
    put(SCRATCH "/sys/fs/cgroup/memory.max", "5000\n", strlen("5000\n"));
    assert(cgroup_cpu_limit(SCRATCH) <= 2 && host_available_bytes_beneath(SCRATCH) <= 5000);
    scratch_end();
}

/* A record that is added after any damage is the one that is read. */
static void check_record(const char *text, size_t size)
{
    static const struct volume_roots roots = {.homes = SCRATCH_TOP};
    static const char added[] = "\n{\"last\":true}\n";
    scratch_begin();
    put(SCRATCH "/record", text, size);
    json_t *record = volume_read_record(&roots, "inside");
    assert(!record || json_is_object(record));
    json_decref(record);
    put(SCRATCH "/record", added, strlen(added));
    record = volume_read_record(&roots, "inside");
    assert(json_get_flag(record, "last", false));
    json_decref(record);
    scratch_end();
}

static void check_settings_file(const char *text, size_t size)
{
    struct settings *settings = settings_new();
    struct failure failure = {0};
    scratch_begin();
    put(SCRATCH "/config.toml", text, size);
    int rv = settings_load_file(settings, SCRATCH "/config.toml", &failure);
    assert(rv == 0 || (rv == FAILURE_BAD_REQUEST && failure.message[0] != '\0'));
    scratch_end();
    settings_free(settings);
}

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    static fuzz_check *const checks[] = {check_process_name, check_cgroup, check_record, check_settings_file};
    return check_chosen(checks, COUNT_OF(checks), data, size);
}
