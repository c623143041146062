/* A kernel's points as processes: taking them from the kernel, giving them up, and going back to one. */
#include "worker/link/points.h"

#include <assert.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/kernel/native/standby_orders.h"
#include "worker/link/internal.h"

static void tell_launcher(struct link *link)
{
    struct timeline *timeline = &link->timeline;
    int pids[PROCESS_MAX_POINTS];
    size_t count = 0;
    struct link_point *state;
    TAILQ_FOREACH(state, &timeline->states, order)
    {
        if (state->socket >= 0 && count < COUNT_OF(pids))
            pids[count++] = state->pid;
    }
    process_set_points(link->process, pids, count, timeline->standby ? timeline->standby->pid : 0);
}

static void prune(struct link *link)
{
    timeline_prune(&link->timeline);
    tell_launcher(link);
}

void link_point_hold(struct link_point *point)
{
    point->holds++;
}

void link_point_release(struct link *link, struct link_point *point)
{
    assert(point->holds > 0);
    point->holds--;
    if (!link->awaits_twin)
        prune(link);
}

bool link_point_is_kept(const struct link *link, const struct link_point *point)
{
    return point->socket >= 0 || (link->awaits_twin && point == link->timeline.present);
}

bool link_point_rebuilds(const struct link_point *point)
{
    return point->rebuilds;
}

/* Sends it an enum standby_order. `fd` is borrowed, or -1. */
static bool send_order(const struct link_point *point, char order, int fd)
{
    return control_send_byte(point->socket, order, fd);
}

bool link_point_fork_into(const struct link_point *point, int fd)
{
    return send_order(point, STANDBY_MAKE_LIVE_COPY, fd);
}

bool link_awaits_point(const struct link *link)
{
    return link->awaits_twin;
}

struct link_point *link_present_point(struct link *link)
{
    return link->timeline.present->socket >= 0 ? link->timeline.present : NULL;
}

json_t *link_undoable(const struct link *link)
{
    return timeline_undoable(&link->timeline);
}

struct link_point *link_point_before(struct link *link, const char *execution, int64_t back,
                                     struct failure *failure)
{
    const struct link_point *state = link->timeline.present;
    while (state &&
           (execution ? !text_equal(state->step.execution, execution) : !state->step.is_cell || --back > 0))
        state = state->parent;
    json_t *undoable = link_undoable(link);
    bool is_offered = state && json_array_has_text(undoable, state->step.execution);
    size_t count = json_array_size(undoable);
    json_decref(undoable);
    if (is_offered)
        return state->parent;
    if (state && state->step.is_cell && state->parent && state->parent->pid == 0 &&
        link->timeline.history > 0)
        failure_set(failure, FAILURE_CONFLICT,
                    "The execution '%s' has no point, since the kernel could not be copied as it began. That "
                    "happens while a thread computes inside a library.",
                    state->step.execution);
    else if (execution || state)
        failure_set(failure, FAILURE_CONFLICT, "No point is kept from before the execution '%s'.",
                    execution ? execution : state->step.execution);
    else
        failure_set(failure, FAILURE_CONFLICT, "%s",
                    count > 0 ? "No point is kept from that far back." : "There is no cell to undo.");
    return NULL;
}

static void report_loss(struct link *link, const char *reason)
{
    prune(link);
    if (link->callbacks.points_lost)
        link->callbacks.points_lost(link->context, reason);
}

/* Only a dead point's socket hangs up. */
static bool drop_dead_points(struct timeline *timeline)
{
    bool found = false;
    struct link_point *state;
    TAILQ_FOREACH(state, &timeline->states, order)
    {
        if (state->socket >= 0 && poll(&(struct pollfd){.fd = state->socket}, 1, 0) > 0) {
            timeline_drop_point(timeline, state);
            found = true;
        }
    }
    return found;
}

void link_check_points(struct link *link)
{
    bool any_lost = drop_dead_points(&link->timeline) || link->has_untold_loss;
    link->has_untold_loss = false;
    if (any_lost)
        report_loss(link, "its process was killed");
}

static bool may_give_way(const struct link *link, const struct link_point *state, bool held)
{
    return state->socket >= 0 && (state->holds > 0) == held && state != link->timeline.standby &&
           state != link->rewind_target;
}

/* Drops the oldest of those that are `held`, or of the others: one, or half of them. */
static bool give_way(struct link *link, bool held, bool half)
{
    size_t count = 0;
    struct link_point *state;
    TAILQ_FOREACH(state, &link->timeline.states, order)
    count += may_give_way(link, state, held);
    size_t left = half ? (count + 1) / 2 : 1;
    TAILQ_FOREACH(state, &link->timeline.states, order)
    {
        if (left > 0 && may_give_way(link, state, held)) {
            timeline_drop_point(&link->timeline, state);
            left--;
        }
    }
    return count > 0;
}

bool points_on_trouble(void *context, enum point_trouble trouble)
{
    struct link *link = context;
    if (trouble == POINT_MISSING) {
        link_check_points(link);
        return false;
    }
    bool dropped = trouble == POINTS_OVER_LIMIT ? give_way(link, false, false) || give_way(link, true, false)
                                                : give_way(link, trouble == POINTS_HOST_STILL_SHORT, true);
    if (dropped)
        report_loss(link, trouble == POINTS_OVER_LIMIT
                              ? "the session's earlier states took more memory than its limits.memory_mb"
                              : "the worker's host was short of memory");
    return dropped;
}

void points_begin_cell(struct link *link, int64_t count, const json_t *request)
{
    const char *id = json_object_get(request, "comm") ? NULL : json_get_text(request, "id");
    link->step = (struct timeline_step){.is_cell = id && !json_get_flag(request, "silent", false),
                                        .count = count,
                                        .began = process_cell_start(link->process)};
    snprintf(link->step.execution, ID_SIZE, "%s", id ? id : "");
}

void points_stop_awaiting_twin(struct link *link)
{
    if (!link->awaits_twin)
        return;
    link->awaits_twin = false;
    if (link->timeline.present->socket < 0)
        report_loss(link, "the session had no room for another process");
}

/* With a standby, pruning waits for the next one: a point that exits now would slow the cell's `done`. */
void points_end_cell(struct link *link)
{
    bool has_point = link->timeline.present->socket >= 0;
    timeline_advance(&link->timeline, &link->step);
    if (has_point && !link->recovers)
        prune(link);
}

void points_note_change(struct link *link)
{
    timeline_advance(&link->timeline, &(struct timeline_step){0});
    link->timeline.standby = NULL;
    prune(link);
}

bool points_handle_standby(struct link *link, json_t *message)
{
    struct timeline *timeline = &link->timeline;
    int socket = control_take_socket(&link->control);
    if (socket < 0) /* The worker may be out of descriptors. Keep the older standby. */
        return true;
    bool is_twin = link->awaits_twin && json_get_flag(message, "twin", false);
    if (link->rebuilding && !is_twin) /* This one is there to say that the rebuild failed. */
        points_stop_awaiting_twin(link);
    link->awaits_twin = false;
    if (link->closed) {
        close(socket);
        return true;
    }
    /* A thread may have changed the variables since, and whoever holds the earlier point wants that one. */
    if (!is_twin && (link->rebuilding || (timeline->present->holds > 0 && timeline->present->socket >= 0)))
        timeline_advance(timeline, &(struct timeline_step){0});
    struct link_point *present = timeline->present;
    timeline_drop_point(timeline, present);
    present->socket = socket;
    present->pid = (int)json_get_integer(message, "pid", 0);
    present->rebuilds = is_twin ? present->rebuilds : json_get_flag(message, "rebuilds", false);
    timeline->standby = link->recovers ? present : NULL;
    prune(link);
    if (link->recovers && link->callbacks.standby_made)
        link->callbacks.standby_made(link->context);
    return true;
}

int link_rewind(struct link *link, struct link_point *point, json_t **killed, struct failure *failure)
{
    assert(!link->closed && !link->running && !link->rewind_target && !link->awaits_twin);
    if (link->was_killed || link->last_words || !link->control.socket)
        return failure_set(failure, FAILURE_CONFLICT, "The kernel has just died, so nothing was rewound.");
    if (point->socket < 0)
        return failure_set(failure, FAILURE_CONFLICT, "That point is no longer kept.");
    link->rewind_target = point;
    link_point_hold(point);
    prune(link); /* Or a point that the last cell pushed out of the history might be back in it. */
    *killed = process_kill_since(link->process, timeline_parting(&link->timeline, point));
    /* It forks while the kernel dies. Any sooner, and its twin would be taken for one of the cells' own. */
    send_order(point, STANDBY_LEAVE_TWIN, -1);
    return 0;
}

/* The point's process becomes the kernel, so where the point is still wanted, it first leaves a twin. */
static bool take_over(struct link *link, struct link_point *point, bool has_twin, struct link_return *way)
{
    struct timeline *timeline = &link->timeline;
    if (point->socket < 0 || !process_promote_point(link->process, point->pid)) {
        timeline_drop_point(timeline, point);
        link->has_untold_loss = true;
        return false;
    }
    link->awaits_twin = has_twin || point->holds > 0 || timeline->history > 0;
    if (link->awaits_twin && !has_twin)
        send_order(point, STANDBY_LEAVE_TWIN, -1);
    send_order(point, STANDBY_TAKE_OVER, -1); /* If that fails, it has died, and its exit follows. */
    messages_connect(link, point->socket);
    point->socket = -1;

    way->undone = timeline_executions_apart(timeline, timeline->present, point);
    way->restored = timeline_executions_apart(timeline, point, timeline->present);
    way->rebuilding = link->rebuilding = point->rebuilds;
    way->to_standby = point == timeline->standby;
    timeline->present = point;
    timeline->standby = NULL;
    const struct timeline_step *last = timeline_last_execution(timeline);
    snprintf(way->after, sizeof way->after, "%s", last ? last->execution : "");
    way->count = last ? last->count : 0;
    tell_launcher(link);
    return true;
}

bool points_end_rewind(struct link *link, bool was_killed, struct link_return *way)
{
    struct link_point *target = link->rewind_target;
    if (!target)
        return false;
    link->rewind_target = NULL;
    target->holds--;
    link->awaits_twin = false;
    if (!was_killed)
        return take_over(link, target, true, way);
    timeline_drop_point(&link->timeline, target); /* Its twin cannot be reached. */
    link->has_untold_loss = true;
    return false;
}

bool points_roll_back(struct link *link, struct link_return *way)
{
    link->awaits_twin = false;
    for (struct link_point *point; link->recovers && (point = timeline_nearest_point(&link->timeline));)
        if (take_over(link, point, false, way))
            return true;
    return false;
}
