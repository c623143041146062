#include "worker/launcher/disk_limit.h"

enum {
    GRACE_BYTES = 65536
};

enum disk_action disk_limit_step(struct disk_limit *state, int64_t bytes, int64_t limit_bytes,
                                 enum disk_occasion occasion)
{
    bool over = bytes > limit_bytes, grew = over && bytes > state->tolerated_bytes;
    if (grew || bytes + GRACE_BYTES < state->tolerated_bytes)
        state->tolerated_bytes = over ? bytes + GRACE_BYTES : 0;
    if (!over)
        state->overruns = state->idle_overruns = 0;
    bool kills = grew && !state->just_killed;
    state->just_killed = kills;
    if (!kills)
        return over && occasion == DISK_AFTER_CELL ? DISK_REPORT : DISK_ALLOW;
    state->overruns++;
    /* An idle kernel is spared the first time, since an upload or a command may be the cause. */
    if (occasion == DISK_AFTER_CELL || (occasion == DISK_WHILE_IDLE && state->idle_overruns++ == 0))
        return DISK_KILL_ALL_BUT_KERNEL;
    return DISK_KILL_ALL;
}
