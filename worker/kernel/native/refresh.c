/*
 * Makes a new standby, gives it to the worker, and may then wait for the next request. Each page that the
 * kernel writes after the fork is held twice, and Python would write a megabyte of them on its way to sleep.
 */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "hot_pages.h"
#include "standby.h"

enum {
    MAX_COPIED_BYTES = 4 << 20
};

/* _Refresh in ../standby.py. */
struct refresh {
    int control;
    bool rebuilds;
    bool may_sleep;                   /* Python has nothing to do until a request comes. */
    const struct address_range *heap; /* Where to look for pages to copy ahead. */
    int heap_count;

    bool copied_ahead;
    double made_at; /* As time.monotonic() has it. */
    int socket;     /* In a standby that has woken, or its copy: to the worker. */
};

/* Then nothing can want the GIL, or the other locks that Python holds for this call. */
static bool is_only_thread(void)
{
    struct stat threads;
    return stat("/proc/self/task", &threads) == 0 && threads.st_nlink == 3;
}

/* The caller has blocked the signals that Python handles, so one that came during the fork ends this too. */
static void sleep_until_needed(int control)
{
    sigset_t all;
    sigfillset(&all);
    struct pollfd watched[] = {{signalfd(-1, &all, SFD_CLOEXEC), POLLIN}, {control, POLLIN}};
    if (watched[0].fd < 0)
        return;
    poll(watched, 2, -1);
    close(watched[0].fd);
}

static void settle(struct refresh *refresh, bool has_hot_pages)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    refresh->made_at = (double)now.tv_sec + (double)now.tv_nsec / 1e9;
    refresh->copied_ahead = has_hot_pages && poll(&(struct pollfd){refresh->control, POLLIN}, 1, 0) == 0;
    if (refresh->copied_ahead)
        hot_pages_copy();
    else if (refresh->may_sleep && is_only_thread())
        sleep_until_needed(refresh->control);
}

/* Returns as standby_fork does. */
int standby_refresh(struct refresh *refresh, const int *kept, int kept_count, const int *threads,
                    int thread_count, void (*after_fork)(void))
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return -1;
    bool has_hot_pages =
        refresh->heap_count > 0 && hot_pages_find(refresh->heap, refresh->heap_count, MAX_COPIED_BYTES);
    int standby = standby_fork(ends[1], kept, kept_count, threads, thread_count, after_fork);
    if (standby_has_woken(standby))
        refresh->socket = ends[1];
    else
        close(ends[1]);
    /* The next cell may start only when the copy has let go of the user's pipes, ports and locks. */
    if (standby > 0 &&
        (TEMP_FAILURE_RETRY(read(ends[0], &(char){0}, 1)) != 1 ||
         !standby_announce(refresh->control, standby, refresh->rebuilds ? "rebuilds" : NULL, ends[0])))
        standby = -1;
    close(ends[0]);
    if (standby > 0)
        settle(refresh, has_hot_pages);
    return standby;
}
