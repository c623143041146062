/*
 * Preloaded into a service, it keeps in the file $LONGEST_TURN_FILE the most CPU time, in nanoseconds, that
 * the main thread has used between two waits for events. The benchmark reads that number, and sets it back to
 * 0.
 */
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static volatile int64_t *longest_ns;
static pid_t service;

__attribute__((constructor)) static void map_file(void)
{
    const char *path = getenv("LONGEST_TURN_FILE");
    int fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    longest_ns = mmap(NULL, sizeof *longest_ns, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (longest_ns == MAP_FAILED)
        abort();
    close(fd);
    service = getpid();
    unsetenv("LD_PRELOAD");
}

static int64_t thread_time_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

int epoll_wait(int epoll, struct epoll_event *events, int count, int timeout_ms)
{
    static int64_t woke_ns;
    if (gettid() != service)
        return epoll_pwait(epoll, events, count, timeout_ms, NULL);
    int64_t turn_ns = thread_time_ns() - woke_ns;
    if (turn_ns > *longest_ns)
        *longest_ns = turn_ns;
    int ready = epoll_pwait(epoll, events, count, timeout_ms, NULL);
    woke_ns = thread_time_ns();
    return ready;
}
