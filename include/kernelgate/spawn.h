/* Starting another program. */
#ifndef KERNELGATE_SPAWN_H
#define KERNELGATE_SPAWN_H

#include <stdbool.h>
#include <sys/types.h>

/* Everything is borrowed for the call. */
struct spawn {
    const char *const *argv;        /* Ends with NULL. */
    const char *program;            /* NULL for argv[0]. Without a slash, it is looked up on our PATH. */
    const char *const *environment; /* Ends with NULL. NULL for ours. */
    const char *folder;             /* NULL for ours. */
    const int *fds;                 /* fds[i] becomes the child's descriptor i; -1 gives it /dev/null. */
    int fd_count;
    /* It gets a session of its own, default and unblocked signals, and no descriptors but `fds`. */
    bool detached;
};

/* Returns the child's pid, which the caller must wait for; or -1 with errno. */
pid_t spawn_start(const struct spawn *spawn);

#endif
