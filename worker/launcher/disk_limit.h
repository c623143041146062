/*
 * The rule for a sandbox's disk limit. It does no I/O.
 *
 * Files outlive a kill, and the user must be able to run a cell that deletes them. So being over the limit
 * kills nothing; growing while over it does.
 */
#ifndef WORKER_LAUNCHER_DISK_LIMIT_H
#define WORKER_LAUNCHER_DISK_LIMIT_H

#include <stdbool.h>
#include <stdint.h>

/* Start it zeroed. */
struct disk_limit {
    int64_t tolerated_bytes; /* While over the limit: the size above which it counts as growing. */
    bool just_killed;        /* What was written until the kill took effect is not new growth. */
    int overruns;            /* Kills since it was last within the limit. */
    int idle_overruns;       /* Those of them that came while no cell ran. */
    int pardons;             /* Times that it grew over the limit, and that was put down to other writers. */
};

enum disk_occasion {
    DISK_WHILE_IDLE,
    DISK_DURING_CELL,
    DISK_AFTER_CELL /* For sandbox_check. */
};

enum disk_action {
    DISK_ALLOW,
    DISK_REPORT, /* Name the limit, but kill nothing. */
    DISK_KILL_ALL_BUT_KERNEL,
    DISK_KILL_ALL
};

enum disk_action disk_limit_step(struct disk_limit *state, int64_t bytes, int64_t limit_bytes,
                                 enum disk_occasion occasion);
/*
 * The same for a workspace, which others write to as well. `written_bytes` is what this sandbox was seen to
 * write since the last step. Not every way to take room shows in that, so it is believed only a few times.
 */
enum disk_action disk_limit_step_shared(struct disk_limit *state, int64_t bytes, int64_t limit_bytes,
                                        enum disk_occasion occasion, int64_t written_bytes);

#endif
