/*
 * An idle session is saved, and then its processes are only stopped. To the rest of the cluster it is paused.
 * If it is next wanted here, it goes on with all that no checkpoint can hold. Since its checkpoint is stored,
 * its processes can also be ended at any time, which leaves an ordinary paused session.
 *
 * Children have no checkpoint. They freeze before their parent is saved, and are closed if their processes
 * end.
 */
#include "worker/life/internal.h"

static bool can_freeze(const struct life *life)
{
    return life->state == LIFE_READY && life->kernel == KERNEL_READY;
}

void freezing_order(struct life *life, struct moment now, const char *reason)
{
    bool freezes = life->config.freezes_when_idle && can_freeze(life);
    departure_order(life, freezes ? DEPARTURE_FREEZE : DEPARTURE_PAUSE, reason, now.ms);
}

bool life_is_to_freeze(const struct life *life)
{
    return life->departure.kind == DEPARTURE_FREEZE;
}

static void stop_processes(struct life *life)
{
    life->state = LIFE_FREEZING;
    life->all_stopped = false;
    life_do(life, DO_FREEZE);
}

bool freezing_begin(struct life *life)
{
    if (!life_is_to_freeze(life) || !can_freeze(life))
        return false;
    stop_processes(life);
    return true;
}

static void go_on(struct life *life, struct moment now)
{
    life->state = LIFE_READY;
    if (life_is_to_freeze(life))
        life->departure = (struct departure){.kind = DEPARTURE_NONE};
    life_do(life, DO_THAW);
    life_touch(life, now);
}

static void set_aside(struct life *life)
{
    life_announce(life, "paused",
                  life->config.is_child ? "Its parent session was idle." : life->departure.reason, NULL);
    life->state = LIFE_FROZEN;
    life->departure = (struct departure){.kind = DEPARTURE_NONE};
    life_do(life, DO_RELEASE_FROZEN);
}

void life_end_frozen(struct life *life, const char *reason)
{
    assert(life->state == LIFE_FROZEN);
    life_stop_everything(life, reason);
    life->state = LIFE_ENDED;
    life_do_text(life, DO_FORGET_FROZEN, reason);
}

void freezing_fail(struct life *life, const char *reason)
{
    if (life->state == LIFE_FROZEN)
        life_end_frozen(life, reason);
    else if (life->config.is_child)
        life_close(life, reason);
    else
        life_end(life, life->departure.kind >= DEPARTURE_MOVE ? ENDING_MOVED : ENDING_PAUSED, reason);
}

void life_processes_stopped(struct life *life, bool stopped)
{
    assert(life_has_stopped_processes(life));
    if (stopped)
        life->all_stopped = true;
    else
        freezing_fail(life, "It was idle, and its processes would not stay frozen.");
}

bool life_has_stopped_processes(const struct life *life)
{
    return life->state == LIFE_FREEZING || life->state == LIFE_FROZEN;
}

void life_thaw(struct life *life, struct moment now)
{
    assert(life->state == LIFE_FROZEN);
    life_announce(life, "starting", NULL, NULL);
    go_on(life, now);
    json_decref(life->resumed);
    life->resumed = json_pack("{s[] sb}", "skipped", "exact", true);
    life_announce(life, "ready", NULL, json_copy(life->resumed));
    life_do_text(life, DO_LOG, "session thawed");
}

int64_t freezing_deadline(const struct life *life, struct moment now)
{
    return life->state == LIFE_FROZEN ? expiry_lifetime_deadline(life, now) : NEVER;
}

static void follow_parent(struct life *life)
{
    if (can_freeze(life))
        stop_processes(life);
    else
        life_close(life, "Its parent session has paused.");
}

void freezing_tick(struct life *life, struct moment now, const struct life_activity *activity)
{
    bool is_wanted = activity->in_use || activity->busy;
    if (life->state == LIFE_FROZEN) {
        if (life_is_departing(life))
            life_end_frozen(life, life->departure.reason);
        else if (now.ms >= freezing_deadline(life, now))
            life_end_frozen(life, "Its lifetime_s ran out.");
    } else if (life->state == LIFE_FREEZING && life->all_stopped) {
        bool is_due = life->config.is_child ? activity->parent_freezes && !life_is_departing(life)
                                            : life_is_to_freeze(life);
        if (is_due && !is_wanted && !activity->awake_children)
            set_aside(life);
        else
            go_on(life, now);
    } else if (life_is_awake(life) && life_is_to_freeze(life) && is_wanted) {
        life->departure = (struct departure){.kind = DEPARTURE_NONE};
        life_touch(life, now);
        life_do(life, DO_WAKE_CHILDREN);
    } else if (life_takes_requests(life) && activity->parent_freezes && !is_wanted) {
        follow_parent(life);
    }
}
