/* The system calls that confine.py needs and Python lacks. Each returns -1 and sets errno on failure. */
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int confine_die_with_parent(void)
{
    return prctl(PR_SET_PDEATHSIG, SIGKILL);
}

int confine_adopt_orphans(void)
{
    return prctl(PR_SET_CHILD_SUBREAPER, 1);
}

int confine_join(int pidfd, int with_network)
{
    return setns(pidfd, CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS |
                            (with_network ? CLONE_NEWNET : 0));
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

/* With `refereed`, returns the descriptor on which held calls arrive. */
int confine_filter(void *program, int size, int refereed)
{
    struct sock_fprog filter = {(unsigned short)(size / sizeof(struct sock_filter)), program};
    return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, refereed ? SECCOMP_FILTER_FLAG_NEW_LISTENER : 0,
                        &filter);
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
