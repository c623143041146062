#include "seal.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <seccomp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#define COUNT_OF(array) (sizeof(array) / sizeof(*(array)))

static const char *const allowed[] = {
    /* Memory. */
    "brk", "mmap", "munmap", "mremap", "mprotect", "madvise", "mincore", "mbind", "get_mempolicy",
    "memfd_create", "membarrier",
    /* Descriptors. None that it has, or can open, writes to anything of the session's. */
    "read", "readv", "pread64", "preadv", "write", "writev", "pwrite64", "pwritev", "vmsplice", "sendto",
    "sendmsg", "recvfrom", "recvmsg", "shutdown", "getsockname", "getsockopt", "lseek", "ftruncate",
    "fadvise64", "close", "dup", "dup2", "dup3", "pipe", "pipe2", "eventfd2", "poll", "ppoll", "select",
    "pselect6", "epoll_create1", "epoll_ctl", "epoll_wait", "epoll_pwait",
    /* Looking at files. */
    "stat", "lstat", "fstat", "newfstatat", "statx", "statfs", "fstatfs", "access", "faccessat", "faccessat2",
    "readlink", "readlinkat", "getdents64", "getcwd", "chdir", "fchdir", "umask",
    /* Its own threads, signals and clocks. */
    "futex", "set_robust_list", "set_tid_address", "rseq", "sched_yield", "sched_getaffinity", "getcpu",
    "rt_sigaction", "rt_sigprocmask", "rt_sigreturn", "rt_sigtimedwait", "rt_sigsuspend", "sigaltstack",
    "pause", "restart_syscall", "nanosleep", "clock_nanosleep", "clock_gettime", "clock_getres",
    "gettimeofday", "time", "times", "alarm", "getitimer", "setitimer", "exit", "exit_group",
    /* Facts about itself and the machine. */
    "getpid", "getppid", "gettid", "getuid", "geteuid", "getgid", "getegid", "getgroups", "getrlimit",
    "getrusage", "getpriority", "sched_getparam", "sched_getscheduler", "sched_get_priority_min",
    "sched_get_priority_max", "getrandom", "uname", "sysinfo", "arch_prctl", "prctl"};

/* Not those for locks, which would keep the kernel from its own files. */
static const int fcntl_commands[] = {F_GETFD, F_SETFD,         F_GETFL,      F_SETFL,
                                     F_DUPFD, F_DUPFD_CLOEXEC, F_GETPIPE_SZ, F_SETPIPE_SZ};
static const int ioctl_requests[] = {FIONBIO, FIONREAD, FIOCLEX, FIONCLEX, TIOCOUTQ, TCGETS};

/* The argument at `index` must have `value` in the bits of `mask`. */
static bool allow_if(scmp_filter_ctx filter, int call, unsigned index, uint64_t mask, uint64_t value)
{
    return seccomp_rule_add(filter, SCMP_ACT_ALLOW, call, 1,
                            SCMP_CMP(index, SCMP_CMP_MASKED_EQ, mask, value)) == 0;
}

static bool restrict_calls(void)
{
    const uint64_t writing = O_ACCMODE | O_CREAT | O_TRUNC;
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    bool ok = filter != NULL;
    for (size_t i = 0; ok && i < COUNT_OF(allowed); i++)
        ok = seccomp_rule_add(filter, SCMP_ACT_ALLOW, seccomp_syscall_resolve_name(allowed[i]), 0) == 0;
    for (size_t i = 0; ok && i < COUNT_OF(fcntl_commands); i++)
        ok = allow_if(filter, SCMP_SYS(fcntl), 1, UINT32_MAX, fcntl_commands[i]);
    for (size_t i = 0; ok && i < COUNT_OF(ioctl_requests); i++)
        ok = allow_if(filter, SCMP_SYS(ioctl), 1, UINT32_MAX, ioctl_requests[i]);
    ok = ok && allow_if(filter, SCMP_SYS(open), 1, writing, O_RDONLY) &&
         allow_if(filter, SCMP_SYS(openat), 2, writing, O_RDONLY) &&
         allow_if(filter, SCMP_SYS(clone), 0, CLONE_THREAD, CLONE_THREAD) &&
         allow_if(filter, SCMP_SYS(prlimit64), 0, UINT32_MAX, 0) &&
         allow_if(filter, SCMP_SYS(kill), 0, UINT32_MAX, getpid()) &&
         allow_if(filter, SCMP_SYS(tgkill), 0, UINT32_MAX, getpid()) &&
         /* Its flags are out of seccomp's sight. With this error, libc uses clone instead. */
         seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0) == 0 &&
         seccomp_load(filter) == 0;
    seccomp_release(filter);
    return ok;
}

/* Replaced, not closed: Python objects still hold the numbers, and must not reach whatever would reuse them.
 */
static bool disable_descriptors(int kept)
{
    int unusable = open("/dev/null", O_PATH), null = open("/dev/null", O_RDWR);
    DIR *folder = opendir("/proc/self/fd");
    bool ok = unusable >= 0 && null >= 0 && folder;
    for (const struct dirent *entry; ok && (entry = readdir(folder));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (entry->d_name[0] != '.' && fd != kept && fd != unusable && fd != null && fd != dirfd(folder))
            ok = dup2(fd <= STDERR_FILENO ? null : unusable, fd) == fd;
    }
    if (folder)
        closedir(folder);
    return ok;
}

/*
 * A write to a shared mapping reaches a file or another process with no system call. Under Landlock only a
 * session's first process can read its list of mappings, so there they stay writable.
 */
static void protect_shared_memory(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        return;
    char *line = NULL;
    for (size_t size = 0; getline(&line, &size, maps) > 0;) {
        char *at = line; /* START-END rw-s ... */
        uintptr_t start = strtoull(at, &at, 16), end = strtoull(at + 1, &at, 16);
        if (at[2] == 'w' && at[4] == 's')
            mprotect((void *)start, end - start, PROT_READ);
    }
    free(line);
    fclose(maps);
}

bool seal(int socket)
{
    protect_shared_memory();
    return disable_descriptors(socket) && restrict_calls();
}
