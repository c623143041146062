/* A session's earlier states: the cells that can be undone, its marks, and going back to one of them. */
#ifndef KERNELGATE_SESSION_HISTORY_H
#define KERNELGATE_SESSION_HISTORY_H

#include <sys/queue.h>

#include "worker/link/points.h"
#include "worker/module.h"

struct bus_assignment;
struct snapshot;

struct mark {
    TAILQ_ENTRY(mark) order;
    char name[ID_SIZE];
    struct link_point *point;  /* Held. */
    struct snapshot *snapshot; /* Held; or NULL, and then `no_files` says why. */
    char *no_files;
    int64_t count; /* Of the session's cells, when it was made. */
};

typedef void history_found(struct session *session, struct link_point *point, const struct failure *failure);

struct history {
    TAILQ_HEAD(, mark) marks; /* Oldest first. */
    size_t mark_count;
    json_t *gone; /* Why each of the latest marks that were lost went, by name; or NULL. */
    json_t
        *untold; /* The names of those that ended with an earlier kernel, until the next starts; or NULL. */
    const char *cut;     /* Why cells last ceased to be undoable before their time, or NULL. Static. */
    bool has_run_before; /* A kernel of this session has, here or elsewhere. */

    /* What is under way. */
    history_found *found;
    char sought[ID_SIZE];
    bool asked_anew;
    struct marking *marking;
    struct rewinding *rewinding;
};

/* history.c */
void history_init(struct session *session, const struct bus_assignment *from);
void history_free(struct session *session);
/* How many cells can be undone, at most. */
int64_t history_length(const struct session *session);
/*
 * For an idle session: the point of that mark, or with NULL that of the present, which is forked if need be.
 * `found` comes exactly once, perhaps at once.
 */
void history_find_point(struct session *session, const char *mark, history_found *found);
/* Asks the idle kernel to answer once the present has a point, if one can be made. */
void history_await_point(struct session *session,
                         void (*done)(struct session *, json_t *, const struct failure *));
/* The same, though the kernel thinks that it has one. */
void history_renew_point(struct session *session,
                         void (*done)(struct session *, json_t *, const struct failure *));
bool history_is_busy(const struct session *session);
/* Refuses the `mark` or `rewind` that is under way. */
void history_abandon(struct session *session);
/* Before a kernel starts, and before its link closes. */
void history_begin_kernel(struct session *session);
void history_end_kernel(struct session *session);
/* Some points may have gone. `reason` is static, and follows "because". */
void history_note_loss(struct session *session, const char *reason);
/* Appends a `points` event. `reason` may be NULL. */
void history_announce(struct session *session, const char *reason);
/* Adds `undoable` to an event, if the session has a history or marks. */
void history_describe(const struct session *session, json_t *event);
void handle_points(struct call *call);

/* marks.c */
/* NULL, and a `conflict` that says what became of it, if it is not kept. `failure` may be NULL. */
struct mark *marks_find(const struct session *session, const char *name, struct failure *failure);
/* Oldest first, with those that are `untold`: a new array, or NULL for none. */
json_t *marks_names(const struct session *session);
/* Forgets those whose points are gone, or with `all` every one. Gives their names as marks_names does. */
json_t *marks_forget(struct session *session, bool all);
/* Tells the next cell, and whoever asks for one of them later. `names` is borrowed, or NULL. */
void marks_tell_loss(struct session *session, const json_t *names, const char *reason);
void marks_abandon(struct session *session, const struct failure *failure);
void handle_mark(struct call *call);
void handle_unmark(struct call *call);

/* rewind.c */
void handle_rewind(struct call *call);
char *rewind_question(const struct call *call);
/* For `%undo`. It ends the running cell, which the kernel has finished. */
void rewind_for_cell(struct session *session, int64_t cells);
void rewind_note_return(struct session *session, const struct link_return *way);
void rewind_note_death(struct session *session);
void rewind_step(struct session *session);
void rewind_abandon(struct session *session, const struct failure *failure);

#endif
