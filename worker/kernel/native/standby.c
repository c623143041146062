/*
 * Forks the standby and puts it to sleep, until the worker has it take over or make a copy of itself. It is
 * loaded with ctypes and called with the GIL held.
 *
 * This is C because Python cannot do it unfelt: the copy is an orphan, no Python fork hook runs until it
 * wakes, and it sleeps with one thread and touches none of the shared pages.
 */
#include "standby.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "live_copy.h"
#include "orphan.h"
#include "seal.h"
#include "standby_orders.h"

enum {
    COPY_NICENESS =
        5, /* A quarter of a CPU that it shares with the kernel. With less, it might never finish. */
};

struct sleeper {
    int socket;
    const int *kept;
    int kept_count;
    int woke_as;
};

static bool thread_is_running(int thread)
{
    char text[128];
    snprintf(text, sizeof(text), "/proc/self/task/%d/stat", thread);
    int fd = open(text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno != ENOENT;
    ssize_t size = read(fd, text, sizeof(text) - 1);
    close(fd);
    text[size > 0 ? size : 0] = '\0';
    const char *name_end = strrchr(text, ')');
    return name_end && name_end[1] && (name_end[2] == 'R' || name_end[2] == 'D');
}

static int64_t cpu_ns_of(const int *threads, int count)
{
    int64_t total = 0;
    for (int i = 0; i < count; i++) {
        /* Linux's id for a thread's CPU clock. pthread_getcpuclockid gives the same, but takes no thread id.
         */
        clockid_t clock = (clockid_t)(~(unsigned)threads[i] << 3 | 6);
        struct timespec used;
        if (clock_gettime(clock, &used) == 0)
            total += used.tv_sec * INT64_C(1000000000) + used.tv_nsec;
    }
    return total;
}

/* The clocks catch threads that hand work to each other, and were each asleep when looked at. */
static bool any_is_busy(const int *threads, int count)
{
    int64_t before_ns = cpu_ns_of(threads, count);
    for (int i = 0; i < count; i++)
        if (thread_is_running(threads[i]))
            return true;
    return cpu_ns_of(threads, count) != before_ns;
}

/* Opened anew, a file has the same position but shares neither it nor the kernel's locks. */
static int reopen(int fd)
{
    char path[40];
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    int copy = open(path, fcntl(fd, F_GETFL) & ~(O_NOFOLLOW | O_TMPFILE));
    if (copy >= 0)
        lseek(copy, lseek(fd, 0, SEEK_CUR), SEEK_SET);
    return copy;
}

/* Replaced, not closed: Python objects still hold the number, and must not reach whatever would reuse it. */
static void let_go(int fd, int dead_socket)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return;
    int flags = fcntl(fd, F_GETFD) & FD_CLOEXEC ? O_CLOEXEC : 0;
    if (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode) || (S_ISCHR(status.st_mode) && isatty(fd))) {
        dup3(dead_socket, fd, flags);
    } else if (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)) {
        int copy = reopen(fd);
        if (copy >= 0) {
            dup3(copy, fd, flags);
            close(copy);
        }
    }
}

static bool let_go_of_descriptors(const struct sleeper *own)
{
    int pair[2];
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return false;
    bool made = socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0;
    if (made) {
        close(pair[1]);
        for (const struct dirent *entry; (entry = readdir(folder));) {
            int fd = (int)strtol(entry->d_name, NULL, 10);
            bool keep = fd <= STDERR_FILENO || fd == dirfd(folder) || fd == pair[0] || fd == own->socket;
            for (int i = 0; i < own->kept_count; i++)
                keep |= own->kept[i] == fd;
            if (!keep)
                let_go(fd, pair[0]);
        }
        close(pair[0]);
    }
    closedir(folder);
    return made;
}

/* `dlpi_tls_data` is NULL for a library that reaches its storage without the loader's help, as libgomp does.
 */
static char *thread_storage(const struct dl_phdr_info *library)
{
#if defined(__x86_64__) || defined(__aarch64__)
    extern void *__tls_get_addr(size_t module_and_offset[2]);
    if (library->dlpi_tls_modid)
        return __tls_get_addr((size_t[]){library->dlpi_tls_modid, 0});
#endif
    return library->dlpi_tls_data;
}

/*
 * GNU OpenMP keeps its pool of threads in thread-local storage, and in a fork would wait for them for ever.
 * With that storage as a new thread finds it, it starts a new pool.
 */
static int reset_openmp(struct dl_phdr_info *library, size_t size, void *unused)
{
    char *storage = strstr(library->dlpi_name, "libgomp") ? thread_storage(library) : NULL;
    if (!storage)
        return 0;
    for (int i = 0; i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
        if (segment->p_type == PT_TLS) {
            memset(storage, 0, segment->p_memsz);
            memcpy(storage, (void *)(library->dlpi_addr + segment->p_vaddr), segment->p_filesz);
        }
    }
    return 0;
}

/* The worker's next order, and the descriptor that came with it or -1. Exits if the socket has closed. */
static char await_order(int socket, int *fd)
{
    char order = 0;
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(int))];
    } space = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){&order, 1},
                             .msg_iovlen = 1,
                             .msg_control = &space,
                             .msg_controllen = sizeof(space)};
    if (recvmsg(socket, &message, MSG_CMSG_CLOEXEC) != 1)
        _exit(0);
    *fd = -1;
    if (space.header.cmsg_len == CMSG_LEN(sizeof(int)))
        memcpy(fd, space.bytes + CMSG_LEN(0), sizeof(*fd));
    return order;
}

/*
 * True in the new process. It is an orphan, since the standby may yet become the kernel. _Fork runs no fork
 * handler: we are still inside the fork() that made the standby, and each copy finishes that call for itself.
 */
static bool fork_copy(void)
{
    // NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
    pid_t go_between = vfork();
    if (go_between == 0) {
        if (_Fork() == 0)
            return true;
        _exit(0);
    }
    // NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
    if (go_between > 0)
        waitpid(go_between, NULL, 0);
    return false;
}

/*
 * The copy names itself before any code that could hang has run, and goes on only once the worker has
 * answered. So whatever becomes of it, the worker can kill it.
 */
static bool introduce_copy(int socket)
{
    char frame[64] = {0}, answer;
    int size = snprintf(frame + FRAME_HEAD_BYTES, sizeof(frame) - FRAME_HEAD_BYTES,
                        "{\"type\":\"copy\",\"pid\":%d}", getpid());
    frame[0] = (char)size;
    return send(socket, frame, FRAME_HEAD_BYTES + size, MSG_NOSIGNAL) > 0 &&
           recv(socket, &answer, 1, MSG_PEEK) == 1;
}

/* Its own socket takes the place of the standby's. Signals to the kernel's process group no longer reach it.
 */
static void become_sealed_copy(int socket, int own_socket)
{
    setsid();
    setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + COPY_NICENESS);
    if (dup3(own_socket, socket, O_CLOEXEC) < 0 || !introduce_copy(socket) || !seal(socket))
        _exit(0);
}

bool standby_announce(int control, int pid, const char *flag, int socket)
{
    char frame[96] = {0};
    int size = snprintf(frame + FRAME_HEAD_BYTES, sizeof(frame) - FRAME_HEAD_BYTES,
                        "{\"type\":\"standby\",\"pid\":%d,\"%s\":%s}", pid, flag ? flag : "rebuilds",
                        flag ? "true" : "false");
    frame[0] = (char)size;
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(int))];
    } space = {.header = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    memcpy(space.bytes + CMSG_LEN(0), &socket, sizeof(socket));
    struct msghdr message = {.msg_iov = &(struct iovec){frame, FRAME_HEAD_BYTES + size},
                             .msg_iovlen = 1,
                             .msg_control = &space,
                             .msg_controllen = sizeof(space)};
    return sendmsg(control, &message, MSG_NOSIGNAL) > 0;
}

/* Returns in both. The twin opens its files anew, or this process would move their positions as it runs. */
static void leave_twin(struct sleeper *own)
{
    int ends[2];
    pid_t twin;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return;
    if (fork_copy()) {
        twin = getpid();
        if (dup3(ends[1], own->socket, O_CLOEXEC) < 0 || close(ends[0]) != 0 || close(ends[1]) != 0 ||
            !let_go_of_descriptors(own) || write(own->socket, &twin, sizeof(twin)) != sizeof(twin))
            _exit(0);
        return;
    }
    close(ends[1]);
    if (read(ends[0], &twin, sizeof(twin)) == sizeof(twin) &&
        standby_announce(own->socket, twin, "twin", ends[0]))
        own->woke_as = PROMOTED_WITH_TWIN;
    close(ends[0]);
}

/* True in a process that is to wake. */
static bool obey(struct sleeper *own, char order, int fd)
{
    switch (order) {
    case STANDBY_LEAVE_TWIN:
        leave_twin(own);
        return false;
    case STANDBY_MAKE_SEALED_COPY:
        if (fd < 0 || !fork_copy())
            return false;
        become_sealed_copy(own->socket, fd);
        own->woke_as = SEALED_COPY;
        return true;
    case STANDBY_MAKE_LIVE_COPY:
        /* The kept descriptors begin with the notice socket and the two outlets; see ../kernel.py. */
        if (fd < 0 || own->kept_count < 3 || !live_copy_fork(fd, own->socket, own->kept + 1))
            return false;
        own->woke_as = LIVE_COPY;
        return true;
    default:
        return true;
    }
}

/* Returns in the standby once it is to take over, and in each copy of it. */
static void sleep_until_wanted(void *argument)
{
    struct sleeper *own = argument;
    if (!let_go_of_descriptors(own) || write(own->socket, "", 1) != 1)
        _exit(0);
    for (;;) {
        int fd;
        char order = await_order(own->socket, &fd);
        if (obey(own, order, fd))
            break;
        if (fd >= 0)
            close(fd);
    }
    sigset_t all;
    sigfillset(&all);
    while (sigtimedwait(&all, NULL, &(struct timespec){0}) > 0)
        continue; /* They were meant for the kernel. */
    dl_iterate_phdr(reset_openmp, NULL);
}

int standby_fork(int socket, const int *kept, int kept_count, const int *threads, int thread_count,
                 void (*after_fork)(void))
{
    if (any_is_busy(threads, thread_count))
        return THREAD_BUSY;
    struct sleeper sleeper = {socket, kept, kept_count, PROMOTED};
    pid_t standby = orphan_fork(sleep_until_wanted, &sleeper);
    if (standby != 0)
        return standby;
    after_fork();
    return sleeper.woke_as;
}
