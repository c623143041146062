/*
 * A point is a sleeping fork of a kernel, as it was at some moment. The newest is the standby. The link keeps
 * the others while they are held, or come before one of the latest `history` cells, and while memory allows.
 */
#ifndef WORKER_LINK_POINTS_H
#define WORKER_LINK_POINTS_H

#include "worker/link/link.h"

enum {
    LINK_MAX_HELD_POINTS = 128
};

/* A point that is not held may be gone by the next turn of the loop. Closing the link frees them all. */
void link_point_hold(struct link_point *point);
void link_point_release(struct link *link, struct link_point *point);
/* Whether its process is still there. A point that is held can still be asked this once it is not. */
bool link_point_is_kept(const struct link *link, const struct link_point *point);
/* Whether a library in it lacks its threads, so that it would have to rebuild itself to run a cell. */
bool link_point_rebuilds(const struct link_point *point);
/* For struct kernel_source, in worker/launcher/nesting.h. */
bool link_point_fork_into(const struct link_point *point, int fd);

/* That of the variables as they are now, or NULL. The query `point` has one made. */
struct link_point *link_present_point(struct link *link);
/*
 * The one from just before that execution; or without one, from before the cell that is `back` cells from the
 * end, counting from 1. NULL, and a `conflict` that says why, if there is none.
 */
struct link_point *link_point_before(struct link *link, const char *execution, int64_t back,
                                     struct failure *failure);
/* The executions for which that would succeed, oldest first, as a new array. */
json_t *link_undoable(const struct link *link);
/* Finds the points that something else has killed, and calls `points_lost` at once if there are any. */
void link_check_points(struct link *link);

/* A point has become the kernel and has yet to be replaced. It will be by the time a query is answered. */
bool link_awaits_point(const struct link *link);
/*
 * Ends the idle kernel, and the processes that the cells to be undone started, and goes on from the point,
 * which is kept. If this succeeds, `rewound` or `died` follows. Make no other call until then. `killed`
 * gets a new array of those processes' names.
 */
int link_rewind(struct link *link, struct link_point *point, json_t **killed, struct failure *failure);

#endif
