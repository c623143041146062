#include "worker/link/timeline.h"

#include <stdlib.h>
#include <unistd.h>

#include "kernelgate/memory.h"

static void add_state(struct timeline *timeline, const struct timeline_step *step)
{
    struct link_point *state = memory_new(sizeof *state);
    *state = (struct link_point){.parent = timeline->present, .step = *step, .socket = -1};
    if (state->parent)
        state->parent->children++;
    TAILQ_INSERT_TAIL(&timeline->states, state, order);
    timeline->count++;
    timeline->present = state;
}

void timeline_init(struct timeline *timeline, int64_t history)
{
    *timeline = (struct timeline){.history = history};
    TAILQ_INIT(&timeline->states);
    add_state(timeline, &(struct timeline_step){0});
}

void timeline_drop_point(struct timeline *timeline, struct link_point *state)
{
    if (state->socket >= 0)
        close(state->socket);
    state->socket = -1;
    if (timeline->standby == state)
        timeline->standby = NULL;
}

static void free_state(struct timeline *timeline, struct link_point *state)
{
    timeline_drop_point(timeline, state);
    TAILQ_REMOVE(&timeline->states, state, order);
    timeline->count--;
    free(state);
}

void timeline_free(struct timeline *timeline)
{
    for (struct link_point *state = TAILQ_FIRST(&timeline->states), *next; state; state = next) {
        next = TAILQ_NEXT(state, order);
        free_state(timeline, state);
    }
    timeline->present = NULL;
}

/* It does nothing but join its parent to its one child. */
static bool is_passage(const struct timeline *timeline, const struct link_point *state)
{
    return state->socket < 0 && state->holds == 0 && state->children == 1 && state != timeline->present;
}

static void remove_passage(struct timeline *timeline, struct link_point *state)
{
    struct link_point *child = TAILQ_NEXT(state, order);
    while (child->parent != state)
        child = TAILQ_NEXT(child, order);
    child->parent = state->parent;
    child->step.began = state->step.began ? state->step.began : child->step.began;
    child->step.is_cell = false; /* Its new parent is not the state from just before it. */
    free_state(timeline, state);
}

void timeline_advance(struct timeline *timeline, const struct timeline_step *step)
{
    add_state(timeline, step);
    if (timeline->count <= TIMELINE_MAX_STATES)
        return;
    struct link_point *state = TAILQ_FIRST(&timeline->states);
    while (state && !is_passage(timeline, state))
        state = TAILQ_NEXT(state, order);
    if (state)
        remove_passage(timeline, state);
}

static void clear_notes(struct timeline *timeline)
{
    struct link_point *state;
    TAILQ_FOREACH(state, &timeline->states, order)
    state->noted = false;
}

static bool follows_point(const struct link_point *state)
{
    return state->step.is_cell && state->parent && state->parent->socket >= 0;
}

/* The cells that lead to the present come first. What is left of the history serves those of other branches.
 */
static void note_history(struct timeline *timeline)
{
    int64_t left = timeline->history;
    struct link_point *state;
    clear_notes(timeline);
    for (state = timeline->present; state && left > 0; state = state->parent) {
        if (follows_point(state)) {
            state->parent->noted = true;
            left--;
        }
    }
    TAILQ_FOREACH_REVERSE(state, &timeline->states, timeline_states, order)
    {
        if (left > 0 && follows_point(state) && !state->parent->noted) {
            state->parent->noted = true;
            left--;
        }
    }
}

/* Children are newer than their parents, so going backwards takes a whole branch. */
static void free_dead_ends(struct timeline *timeline)
{
    for (struct link_point *state = TAILQ_LAST(&timeline->states, timeline_states), *older; state;
         state = older) {
        older = TAILQ_PREV(state, timeline_states, order);
        if (state->children == 0 && state->holds == 0 && state != timeline->present) {
            state->parent->children--;
            free_state(timeline, state);
        }
    }
}

void timeline_prune(struct timeline *timeline)
{
    free_dead_ends(timeline);
    note_history(timeline);
    struct link_point *state, *next;
    TAILQ_FOREACH(state, &timeline->states, order)
    {
        if (!state->noted && state->holds == 0 && state != timeline->standby && state != timeline->present)
            timeline_drop_point(timeline, state);
    }
    /* No one can go back past the first point, so the root moves down to it. */
    for (state = TAILQ_FIRST(&timeline->states); is_passage(timeline, state); state = next) {
        next = TAILQ_NEXT(state, order);
        remove_passage(timeline, state);
    }
}

struct link_point *timeline_nearest_point(const struct timeline *timeline)
{
    struct link_point *state = timeline->present;
    while (state && state->socket < 0)
        state = state->parent;
    return state;
}

const struct timeline_step *timeline_last_execution(const struct timeline *timeline)
{
    for (const struct link_point *state = timeline->present; state; state = state->parent)
        if (state->step.execution[0])
            return &state->step;
    return NULL;
}

static void note_ancestry(struct timeline *timeline, struct link_point *state)
{
    clear_notes(timeline);
    for (; state; state = state->parent)
        state->noted = true;
}

json_t *timeline_executions_apart(struct timeline *timeline, struct link_point *state,
                                  struct link_point *other)
{
    json_t *ids = json_array();
    for (note_ancestry(timeline, other); !state->noted; state = state->parent)
        if (state->step.execution[0])
            json_array_insert_new(ids, 0, json_string(state->step.execution));
    return ids;
}

int64_t timeline_parting(struct timeline *timeline, struct link_point *other)
{
    int64_t began = 0;
    note_ancestry(timeline, other);
    for (const struct link_point *state = timeline->present; !state->noted; state = state->parent)
        began = state->step.began ? state->step.began : began;
    return began;
}

json_t *timeline_undoable(const struct timeline *timeline)
{
    json_t *ids = json_array();
    int64_t left = timeline->history;
    for (const struct link_point *state = timeline->present; state; state = state->parent)
        if (follows_point(state) && (left-- > 0 || state->parent->holds > 0))
            json_array_insert_new(ids, 0, json_string(state->step.execution));
    return ids;
}
