/*
 * Forks the standby and puts it to sleep. It is loaded with ctypes and called with the GIL held.
 *
 * This is C because Python cannot do it unfelt: the copy is an orphan, no Python fork hook runs until it
 * wakes, and it sleeps with one thread and touches none of the shared pages.
 */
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
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "orphan.h"

enum {
    PROMOTED = 0,
    THREAD_BUSY = -2
};

struct descriptors {
    int socket;
    const int *kept;
    int kept_count;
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

static bool let_go_of_descriptors(const int *kept, int kept_count)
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
            bool keep = fd <= STDERR_FILENO || fd == dirfd(folder) || fd == pair[0];
            for (int i = 0; i < kept_count; i++)
                keep |= kept[i] == fd;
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

/* Returns once the worker writes to the socket. If the worker closes it, the copy is no longer wanted. */
static void sleep_until_promoted(void *argument)
{
    const struct descriptors *own = argument;
    char byte = 0;
    if (!let_go_of_descriptors(own->kept, own->kept_count) || write(own->socket, &byte, 1) != 1 ||
        recv(own->socket, &byte, 1, MSG_PEEK) != 1)
        _exit(0);
    sigset_t all;
    sigfillset(&all);
    while (sigtimedwait(&all, NULL, &(struct timespec){0}) > 0)
        continue; /* They were meant for the kernel that died. */
    dl_iterate_phdr(reset_openmp, NULL);
}

/*
 * Gives the copy's pid in the kernel, -1 or THREAD_BUSY. In the copy it returns PROMOTED, once it is the
 * kernel. `kept` are the descriptors that the copy keeps, `socket` among them; it writes one byte there when
 * it has let go of the others. `after_fork` is PyOS_AfterFork_Child.
 */
int standby_fork(int socket, const int *kept, int kept_count, const int *threads, int thread_count,
                 void (*after_fork)(void))
{
    if (any_is_busy(threads, thread_count))
        return THREAD_BUSY;
    pid_t copy = orphan_fork(sleep_until_promoted, &(struct descriptors){socket, kept, kept_count});
    if (copy == PROMOTED)
        after_fork();
    return copy;
}
