/*
 * A kernel's points: its sleeping copies, each named by the pid that the kernel knows it by. They do not
 * count towards limits, survive a kill for passing one, and are the first to go when the host runs short.
 */
#ifndef WORKER_LAUNCHER_POINTS_H
#define WORKER_LAUNCHER_POINTS_H

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct process;

enum {
    PROCESS_MAX_POINTS = 256
};

enum point_trouble {
    POINT_MISSING,           /* One was not seen, so it may have died. */
    POINTS_OVER_LIMIT,       /* What they alone hold, besides the standby's own, passes the memory limit. */
    POINTS_HOST_SHORT,       /* Of memory. */
    POINTS_HOST_STILL_SHORT, /* And no kernel has anything left to give for POINTS_HOST_SHORT. */
};

/* Returns whether it gave up any. It gets the context of the kernel's exit callback, and may close it. */
typedef bool point_trouble_callback(void *context, enum point_trouble trouble);
void process_watch_points(struct process *kernel, point_trouble_callback *callback);

/* Replaces the list, and reads nothing. `standby` is the one that a crash would go back to, or 0. */
void process_set_points(struct process *kernel, const int *pids, size_t count, int standby);
/* Whether it is still alive. It reads /proc, so ask only when about to rely on it. */
bool process_has_point(struct process *kernel, int pid);
/* After an exit: from now on `kernel` stands for that point. False if it is gone too. */
bool process_promote_point(struct process *kernel, int pid);

/* When the latest cell began. It is never 0. */
int64_t process_cell_start(const struct process *kernel);
/*
 * Kills the kernel, and unless `cell_start` is 0, the processes that cells have started since then. Gives
 * what those were called, each name once, in a new array.
 */
json_t *process_kill_since(struct process *kernel, int64_t cell_start);

#endif
