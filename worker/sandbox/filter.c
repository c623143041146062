/*
 * The seccomp filters. They list what is refused, because scientific code uses most of what remains. Calls
 * made through another architecture's table kill the process, so those are no way round.
 */
#include "worker/sandbox/tier_choice.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "kernelgate/memory.h"
#include "worker/sandbox/spawn.h"

/* Linux reads only the low half of an int argument, so the high half must not let a call slip past. */
#define INT_IS(index, value)                                                                                 \
    {                                                                                                        \
        (index), SCMP_CMP_MASKED_EQ, 0xffffffff, (value)                                                     \
    }
#define BITS_ARE(index, mask, value)                                                                         \
    {                                                                                                        \
        (index), SCMP_CMP_MASKED_EQ, (mask), (value)                                                         \
    }
#define DENY SCMP_ACT_ERRNO(EPERM)
#define NO_CLONE(flag)                                                                                       \
    {                                                                                                        \
        "clone", DENY, BITS_ARE(0, (flag), (flag))                                                           \
    }
#define UNSUPPORTED SCMP_ACT_ERRNO(EOPNOTSUPP)

struct rule {
    const char *call;
    uint32_t action;
    struct scmp_arg_cmp when; /* Zeroed for always. */
};

static const char *const never[] = {
    /* Other processes' memory and descriptors. */
    "ptrace", "process_vm_readv", "process_vm_writev", "process_madvise", "pidfd_getfd", "kcmp",
    /* Namespaces and mounts. */
    "unshare", "mount", "umount2", "pivot_root", "chroot", "open_tree", "move_mount", "fsopen", "fsconfig",
    "fsmount", "fspick", "mount_setattr", "open_by_handle_at",
    /* Large parts of Linux that ordinary programs do without. */
    "bpf", "perf_event_open", "userfaultfd", "io_uring_setup", "io_uring_enter", "io_uring_register",
    "keyctl", "add_key", "request_key", "fanotify_init", "modify_ldt",
    /* The machine's own business. */
    "kexec_load", "kexec_file_load", "init_module", "finit_module", "delete_module", "reboot", "swapon",
    "swapoff", "syslog", "acct", "quotactl", "iopl", "ioperm",
    /* Memory that belongs to no process, and so escapes the limit. */
    "shmget", "msgget", "semget", "mq_open"};

/* Newer mount calls, which libseccomp may not know by name: open_tree_attr and listns. Calls this new have
 * one number on every architecture. */
static const int never_and_unknown[] = {467, 470};

static const struct rule common_rules[] = {
    /* Code in a live copy may have the capabilities for any of these. */
    NO_CLONE(CLONE_NEWUSER),
    NO_CLONE(CLONE_NEWNS),
    NO_CLONE(CLONE_NEWPID),
    NO_CLONE(CLONE_NEWNET),
    NO_CLONE(CLONE_NEWIPC),
    NO_CLONE(CLONE_NEWUTS),
    NO_CLONE(CLONE_NEWCGROUP),
    {"clone3", SCMP_ACT_ERRNO(ENOSYS)}, /* Its flags are out of seccomp's sight; libc falls back to clone. */
    {"ioctl", DENY, INT_IS(1, TIOCSTI)},
    {"ioctl", DENY, INT_IS(1, TIOCLINUX)},
};

/* What namespaces would have hidden. */
static const char *const never_in_landlock[] = {
    "shmat",  "shmctl",    "msgsnd",     "msgrcv",        "msgctl",     "semop",    "semtimedop",
    "semctl", "mq_unlink", "ioprio_set", "migrate_pages", "move_pages", "truncate", "inotify_add_watch"};

/* These name a process; see keeper/supervisor.c. */
static const char *const supervised[] = {"kill",
                                         "tkill",
                                         "tgkill",
                                         "rt_sigqueueinfo",
                                         "rt_tgsigqueueinfo",
                                         "pidfd_open",
                                         "prlimit64",
                                         "sched_setaffinity",
                                         "sched_setscheduler",
                                         "sched_setparam",
                                         "sched_setattr"};

/* Newer ways to change a file's mode or attributes, which libseccomp may not know by name: fchmodat2,
 * setxattrat, removexattrat and file_setattr. Calls this new have one number on every architecture. */
static const int unknown_in_landlock[] = {452, 463, 466, 469};

static const struct rule landlock_rules[] = {
    /* See keeper/modes.c. An access control list, which is an extended attribute, sets the mode too. */
    {"chmod", SCMP_ACT_NOTIFY},
    {"fchmod", SCMP_ACT_NOTIFY},
    {"fchmodat", SCMP_ACT_NOTIFY},
    {"setxattr", UNSUPPORTED},
    {"lsetxattr", UNSUPPORTED},
    {"fsetxattr", UNSUPPORTED},
    {"removexattr", UNSUPPORTED},
    {"lremovexattr", UNSUPPORTED},
    {"fremovexattr", UNSUPPORTED},
    /* A datagram socket, even one of a pair, can send to any path. SOCK_RAW means the same here. */
    {"socketpair", DENY, BITS_ARE(1, 0xe, SOCK_DGRAM)},
    /* It would take a descriptor of /proc/PID. */
    {"pidfd_send_signal", SCMP_ACT_ERRNO(ENOSYS)},
    /* Each of these has Linux send SIGIO to a process of the caller's choice. */
    {"fcntl", DENY, INT_IS(1, F_SETOWN)},
    {"fcntl", DENY, INT_IS(1, F_SETOWN_EX)},
    {"ioctl", DENY, INT_IS(1, FIOSETOWN)},
    {"ioctl", DENY, INT_IS(1, SIOCSPGRP)},
    {"setpriority", SCMP_ACT_NOTIFY, {0, SCMP_CMP_EQ, PRIO_PROCESS}},
    {"setpriority", DENY, {0, SCMP_CMP_NE, PRIO_PROCESS}},
    /* Before Linux 6.2, Landlock lets a file that may be read be emptied. */
    {"open", DENY, BITS_ARE(1, O_TRUNC | O_ACCMODE, O_TRUNC | O_RDONLY)},
    {"open", DENY, BITS_ARE(1, O_ACCMODE, O_ACCMODE)},
    {"openat", DENY, BITS_ARE(2, O_TRUNC | O_ACCMODE, O_TRUNC | O_RDONLY)},
    {"openat", DENY, BITS_ARE(2, O_ACCMODE, O_ACCMODE)},
    {"openat2", SCMP_ACT_ERRNO(ENOSYS)},
};

struct builder {
    scmp_filter_ctx filter;
    int error; /* The first. */
};

static void add(struct builder *builder, struct rule rule)
{
    int number = seccomp_syscall_resolve_name(rule.call);
    if (builder->error == 0)
        builder->error =
            seccomp_rule_add_array(builder->filter, rule.action, number, rule.when.op != 0, &rule.when);
}

static void add_landlock_rules(struct builder *builder, bool with_network)
{
    for (size_t i = 0; i < COUNT_OF(never_in_landlock); i++)
        add(builder, (struct rule){never_in_landlock[i], DENY});
    for (size_t i = 0; i < COUNT_OF(supervised); i++)
        add(builder, (struct rule){supervised[i], SCMP_ACT_NOTIFY, {0, SCMP_CMP_NE, 0}});
    for (size_t i = 0; i < COUNT_OF(landlock_rules); i++)
        add(builder, landlock_rules[i]);
    for (size_t i = 0; i < COUNT_OF(unknown_in_landlock) && builder->error == 0; i++)
        builder->error = seccomp_rule_add(builder->filter, SCMP_ACT_ERRNO(ENOSYS), unknown_in_landlock[i], 0);
    if (with_network)
        add(builder, (struct rule){"socket", DENY, INT_IS(0, AF_UNIX)});
    else
        add(builder, (struct rule){"socket", DENY});
}

/* Leaves Unix, IP and netlink sockets. Some other families, such as vsock, pay no heed to namespaces. */
static void add_socket_family_rules(struct builder *builder)
{
    const uint32_t unsupported = SCMP_ACT_ERRNO(EAFNOSUPPORT);
    for (int family = AF_INET + 1; family < AF_NETLINK; family++)
        if (family != AF_INET6)
            add(builder, (struct rule){"socket", unsupported, {0, SCMP_CMP_EQ, family}});
    add(builder, (struct rule){"socket", unsupported, {0, SCMP_CMP_GT, AF_NETLINK}});
}

static int finish(struct builder *builder, const char *path)
{
    int fd = builder->error == 0 ? open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644) : -1;
    if (builder->error == 0)
        builder->error = fd < 0 ? -errno : seccomp_export_bpf(builder->filter, fd);
    descriptor_close(&fd);
    seccomp_release(builder->filter);
    errno = -builder->error;
    return builder->error == 0 ? 0 : -1;
}

static bool begin(struct builder *builder)
{
    *builder = (struct builder){seccomp_init(SCMP_ACT_ALLOW)};
    if (!builder->filter)
        errno = ENOMEM;
    return builder->filter != NULL;
}

int filter_write_pinning(const char *path)
{
    struct builder builder;
    if (!begin(&builder))
        return -1;
    /* It claims success, since some OpenMP runtimes abort when they cannot bind a thread. */
    add(&builder, (struct rule){"sched_setaffinity", SCMP_ACT_ERRNO(0)});
    return finish(&builder, path);
}

/* With two kinds named, the descriptor must be a process's. So a template can join a sandbox as its code sees
 * it, but not the outer user namespace, which has power over its mounts. */
static void add_enclosure_rules(struct builder *builder)
{
    add(builder, (struct rule){"setns", DENY, BITS_ARE(1, CLONE_NEWUSER, 0)});
    add(builder, (struct rule){"setns", DENY, BITS_ARE(1, CLONE_NEWPID, 0)});
}

static int write_rules(enum tier_kind tier, bool with_network, bool for_enclosure, const char *path)
{
    struct builder builder;
    if (!begin(&builder))
        return -1;
    builder.error = seccomp_attr_set(builder.filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
    /* As a tree, since loading a filter runs it once for every call that Linux has. */
    seccomp_attr_set(builder.filter, SCMP_FLTATR_CTL_OPTIMIZE, 2);
    for (size_t i = 0; i < COUNT_OF(never); i++)
        add(&builder, (struct rule){never[i], DENY});
    for (size_t i = 0; i < COUNT_OF(never_and_unknown) && builder.error == 0; i++)
        builder.error = seccomp_rule_add(builder.filter, SCMP_ACT_ERRNO(ENOSYS), never_and_unknown[i], 0);
    /* A point may join a live copy's sandbox. With this many kinds, the descriptor must be a process's. */
    const int to_copy = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC;
    if (for_enclosure)
        add_enclosure_rules(&builder);
    else if (tier == TIER_BUBBLEWRAP && !with_network)
        add(&builder, (struct rule){"setns", DENY, {1, SCMP_CMP_NE, to_copy}});
    else
        add(&builder, (struct rule){"setns", DENY});
    for (size_t i = 0; i < COUNT_OF(common_rules); i++)
        add(&builder, common_rules[i]);
    if (tier == TIER_LANDLOCK)
        add_landlock_rules(&builder, with_network);
    else
        add_socket_family_rules(&builder);
    return finish(&builder, path);
}

int filter_write(enum tier_kind tier, bool with_network, const char *path)
{
    return write_rules(tier, with_network, false, path);
}

int filter_write_enclosure(const char *path)
{
    return write_rules(TIER_BUBBLEWRAP, false, true, path);
}
