#ifndef KERNELGATE_STANDBY_H
#define KERNELGATE_STANDBY_H

#include <stdbool.h>

enum {
    PROMOTED = 0,
    THREAD_BUSY = -2,
    SEALED_COPY = -3,
    PROMOTED_WITH_TWIN = -4,
    LIVE_COPY = -5,
};

enum {
    FRAME_HEAD_BYTES = 5
};

/*
 * Gives the standby's pid in the kernel, -1 or THREAD_BUSY. Later it may return again in other processes,
 * with a result for which standby_has_woken holds, and `socket` then leads to the worker. The standby keeps
 * that and the descriptors in `kept`; it writes one byte there when it has let go of the others. `after_fork`
 * is PyOS_AfterFork_Child.
 */
int standby_fork(int socket, const int *kept, int kept_count, const int *threads, int thread_count,
                 void (*after_fork)(void));

static inline bool standby_has_woken(int result)
{
    return result == PROMOTED || result < THREAD_BUSY;
}

/* Gives the worker the `socket` on which a new point sleeps. `flag` names a member that is true, or is NULL.
 */
bool standby_announce(int control, int pid, const char *flag, int socket);

#endif
