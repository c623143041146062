/*
 * The states that a kernel has been in, as a tree: each execution leads to a new one, and after a rewind the
 * next starts a branch. A state may have a point. This decides which points and states are worth keeping.
 */
#ifndef WORKER_LINK_TIMELINE_H
#define WORKER_LINK_TIMELINE_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

#include "kernelgate/requests.h"

enum {
    TIMELINE_MAX_STATES = 1500 /* Past this, the oldest executions are no longer named as undone. */
};

/* What led to a state. */
struct timeline_step {
    char execution[ID_SIZE]; /* Empty for a widget's message, and for what is no execution. */
    bool is_cell;            /* An execution that is not silent. Only these count towards the history. */
    int64_t count;
    int64_t began; /* For process_kill_since, or 0. */
};

/* A state. Outside the link, only those that have or had a point are known. */
struct link_point {
    TAILQ_ENTRY(link_point) order;
    struct link_point *parent;
    struct timeline_step step;
    int children, holds;
    int socket; /* Its point sleeps on this, and ends when it is closed. -1 without a point. */
    int pid;    /* As the kernel knows it. */
    bool rebuilds;
    bool noted; /* Scratch, for one walk. */
};

struct timeline {
    TAILQ_HEAD(timeline_states, link_point) states; /* Oldest first, so the root is first. */
    size_t count;
    int64_t history;
    struct link_point *present;
    struct link_point *standby; /* The present or an ancestor of it, with a point; or NULL. */
};

void timeline_init(struct timeline *timeline, int64_t history);
void timeline_free(struct timeline *timeline);
/* The present moves on to a new state. */
void timeline_advance(struct timeline *timeline, const struct timeline_step *step);
void timeline_drop_point(struct timeline *timeline, struct link_point *state);
/* Drops the points and frees the states that nothing needs any more. */
void timeline_prune(struct timeline *timeline);

/* Where a crash would go back to: the nearest state with a point, from the present upwards. Or NULL. */
struct link_point *timeline_nearest_point(const struct timeline *timeline);
/* The latest execution that is part of the present, or NULL. */
const struct timeline_step *timeline_last_execution(const struct timeline *timeline);
/* The executions that lead to `state` but not to `other`, oldest first, as a new array. */
json_t *timeline_executions_apart(struct timeline *timeline, struct link_point *state,
                                  struct link_point *other);
/* When the first execution that leads to the present but not to `other` began; 0 if there is none. */
int64_t timeline_parting(struct timeline *timeline, struct link_point *other);
/* The cells that lead to the present and whose earlier point is on offer, oldest first, as a new array. */
json_t *timeline_undoable(const struct timeline *timeline);

#endif
