/* The system calls that ../confine/ needs and Python lacks. Each returns -1 and sets errno on failure. */
#include "confine.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* See confine_fork_inside. */
static bool is_hidden;

int confine_die_with_parent(void)
{
    return prctl(PR_SET_PDEATHSIG, SIGKILL);
}

int confine_adopt_orphans(void)
{
    return prctl(PR_SET_CHILD_SUBREAPER, 1);
}

int confine_fork(void)
{
    return fork();
}

/*
 * Like fork, but the child is in the namespaces of `pidfd`, and the parent gets 1. Only a child of the
 * process that joins enters a PID namespace, so there is a go-between. It borrows our memory, which saves
 * copying the page tables a second time; nothing in the sandbox can see it. The caller must have no other
 * thread.
 *
 * Code in a live copy may have capabilities over whatever joins it, so the child is undumpable, and out of
 * that code's reach, until it has loaded its filter.
 */
int confine_fork_inside(int pidfd, int with_network)
{
    const int kinds = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS |
                      (with_network ? CLONE_NEWNET : 0);
    static volatile int error;
    error = 0;
    is_hidden = prctl(PR_GET_DUMPABLE) == 1;
    if (is_hidden && prctl(PR_SET_DUMPABLE, 0) != 0)
        return -1;
    // NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
    pid_t go_between = vfork();
    if (go_between == 0) {
        pid_t child = setns(pidfd, kinds) == 0 ? fork() : -1;
        if (child == 0)
            return 0;
        error = child < 0 ? errno : 0;
        _exit(0);
    }
    // NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
    if (is_hidden)
        prctl(PR_SET_DUMPABLE, 1);
    is_hidden = false;
    if (error != 0)
        errno = error;
    return go_between < 0 || error != 0 ? -1 : 1;
}

/*
 * Takes, and never frees, the holes that start-up left in a heap. A fork then allocates from a few fresh
 * pages, where it would have copied a shared page for each hole that it filled.
 */
int confine_fill_holes(void *(*allocate)(size_t), size_t size, int run)
{
    const char *last = NULL;
    for (int adjacent = 0, taken = 0; adjacent < run && taken < 200000; taken++) {
        const char *block = allocate(size);
        adjacent = (uintptr_t)block - (uintptr_t)last <= size + 16 ? adjacent + 1 : 0;
        last = block;
    }
    return 0;
}

int confine_drop_capabilities(void)
{
    /* Emptying the bounding set takes a capability, which we have only after joining a user namespace. */
    for (int capability = 0; prctl(PR_CAPBSET_DROP, capability) == 0; capability++)
        continue;
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[2] = {{0}};
    if (syscall(SYS_capset, &header, none) != 0)
        return -1;
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
}

int confine_filter(void *program, int size, int supervised)
{
    struct sock_fprog filter = {(unsigned short)(size / sizeof(struct sock_filter)), program};
    int result = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                              supervised ? SECCOMP_FILTER_FLAG_NEW_LISTENER : 0, &filter);
    if (result >= 0 && is_hidden)
        is_hidden = prctl(PR_SET_DUMPABLE, 1) != 0;
    return result;
}

/* Landlock's structures are spelt out, because the system's headers may be older than the running kernel. */
int confine_landlock_version(void)
{
    return (int)syscall(SYS_landlock_create_ruleset, NULL, 0, 1);
}

int confine_landlock_create(uint64_t file_rights, uint64_t scopes)
{
    const uint64_t handled[] = {file_rights, 0, scopes};
    return (int)syscall(SYS_landlock_create_ruleset, handled, sizeof handled, 0);
}

int confine_landlock_allow(int ruleset, int path_fd, uint64_t rights)
{
    const struct __attribute__((packed)) {
        uint64_t rights;
        int32_t fd;
    } beneath = {rights, path_fd};
    return (int)syscall(SYS_landlock_add_rule, ruleset, 1, &beneath, 0);
}

int confine_landlock_enforce(int ruleset)
{
    return (int)syscall(SYS_landlock_restrict_self, ruleset, 0);
}
