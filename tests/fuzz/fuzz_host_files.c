/* Files on the host: a process's and the sockets' in /proc, a cgroup's, a volume's record, and the settings.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

#include "kernelgate/text.h"

/* The table of sockets is read from here, and not from /proc. */
static struct buffer socket_table;
#define fopen(path, mode) fmemopen(socket_table.data, socket_table.size, "r")
#include "cli/notebook/doorstep.c" /* NOLINT(bugprone-suspicious-include): its parser is static. */
#undef fopen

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

static void add_socket(const struct sockaddr_in *near, const struct sockaddr_in *far, int state, uid_t uid)
{
    buffer_printf(&socket_table,
                  "%4d: %08X:%04X %08X:%04X %02X 00000000:00000000 00:00000000 00000000 %5u        0 1 1\n",
                  near->sin_port, near->sin_addr.s_addr, ntohs(near->sin_port), far->sin_addr.s_addr,
                  ntohs(far->sin_port), state, uid);
}

/* Only the owner of the visitor's own, open socket counts: not ours at its other end, nor a closed one's. */
static void check_sockets(const char *text, size_t size)
{
    struct {
        struct sockaddr_in peer, own;
        uid_t uid;
    } made = {0};
    memcpy(&made, text, size < sizeof made ? size : sizeof made);
    unsetenv("SUDO_UID");
    if (made.peer.sin_port != made.own.sin_port)
        add_socket(&made.own, &made.peer, 1, getuid());
    add_socket(&made.peer, &made.own, 6, 0);
    add_socket(&made.peer, &made.own, 1, made.uid);
    assert(is_own_user(&made.peer, &made.own) == (made.uid == 0 || made.uid == getuid()));
    buffer_truncate(&socket_table, 0);
    buffer_printf(&socket_table, "%s\n", text);
    assert(!is_own_user(&made.peer, &made.own) || strstr(text, " 01 "));
    buffer_free(&socket_table);
}

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    static fuzz_check *const checks[] = {check_process_name, check_cgroup, check_record, check_settings_file,
                                         check_sockets};
    return check_chosen(checks, COUNT_OF(checks), data, size);
}
