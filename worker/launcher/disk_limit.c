#include "worker/launcher/disk_limit.h"

enum {
    GRACE_BYTES = 65536,
    MAX_PARDONS = 8
};

enum disk_action disk_limit_step(struct disk_limit *state, int64_t bytes, int64_t limit_bytes,
                                 enum disk_occasion occasion)
{
    bool over = bytes > limit_bytes, grew = over && bytes > state->tolerated_bytes;
    if (grew || bytes + GRACE_BYTES < state->tolerated_bytes)
        state->tolerated_bytes = over ? bytes + GRACE_BYTES : 0;
    if (!over)
        state->overruns = state->idle_overruns = state->pardons = 0;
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

enum disk_action disk_limit_step_shared(struct disk_limit *state, int64_t bytes, int64_t limit_bytes,
                                        enum disk_occasion occasion, int64_t written_bytes)
{
    bool wrote = written_bytes > GRACE_BYTES, grew = bytes > limit_bytes && bytes > state->tolerated_bytes;
    if (grew && !wrote && state->pardons < MAX_PARDONS) {
        state->pardons++;
        state->tolerated_bytes = bytes + GRACE_BYTES;
    }
    enum disk_action action = disk_limit_step(state, bytes, limit_bytes, occasion);
    bool is_bystander = !wrote && !grew && state->overruns == 0;
    return is_bystander ? DISK_ALLOW : action;
}
