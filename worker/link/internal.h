/*
 * Besides its pipes, a kernel has two sockets. Frames cross the control socket. The notice socket takes what
 * must be written from a signal handler: a byte when Python takes an interrupt, and faulthandler's report.
 *
 * A kernel that breaks the protocol is killed, and from then on it is handled like any other death.
 */
#ifndef WORKER_LINK_INTERNAL_H
#define WORKER_LINK_INTERNAL_H

#include <sys/queue.h>

#include "kernelgate/deferred.h"
#include "worker/launcher/launcher.h"
#include "worker/launcher/points.h"
#include "worker/link/control.h"
#include "worker/link/link.h"
#include "worker/link/pipes.h"
#include "worker/link/timeline.h"

/* A reply does not name its query, so a cancelled query keeps its place in the queue until its reply comes.
 */
struct link_query {
    STAILQ_ENTRY(link_query) entry;
    link_query_callback *callback; /* NULL once cancelled. */
    void *argument;
};

STAILQ_HEAD(link_queries, link_query);

struct link {
    uv_timer_t exit_timer, probe_timer;
    struct link_callbacks callbacks;
    void *context;
    struct process *process;
    struct pipes *pipes;
    struct control control;
    struct polled_fd *notices;
    struct buffer crash_report;  /* What faulthandler wrote to the notice socket. */
    struct link_queries queries; /* Sent and not yet answered, oldest first. */
    json_t *left_behind;         /* Borrowed, during the `ready` callback. */
    bool was_killed;             /* By link_kill. */
    char *kill_cause;            /* Why we killed the kernel, or NULL. */

    int64_t serial; /* Of the latest execution sent. */
    int64_t cpu_before_ms;
    struct link_usage usage;

    struct timeline timeline;
    struct timeline_step step;        /* The latest execution sent. */
    struct link_point *rewind_target; /* Held, until the kernel that is being replaced has exited. */
    bool recovers;                    /* It goes back to a point after a crash. */
    bool has_untold_loss;             /* A point was found dead while the kernel was being replaced. */
    bool awaits_twin;                 /* The present's point has taken over, and will announce another. */
    struct parsing *parsing; /* A large frame, while it is checked off the loop. Nothing is read meanwhile. */
    struct last_words *last_words; /* From the kernel's exit until all that it sent has been handled. */
    int idle_rollbacks;            /* Since the latest execution or query was sent. */
    bool running, paused, closed;
    bool dying;      /* Its queries are being failed, and `died` comes next. */
    bool rebuilding; /* From when a point that must rebuild itself takes over, until its `rebuilt`. */
    bool has_saver;  /* The kernel's own fork is pickling, and has the process's one place for a copy. */

    bool has_copy;
    /* A link to a copy of the standby has these, and no process, pipes or notices. */
    struct link *original;
    json_t *start; /* Its first message, until the copy has named itself. */
    struct deferred ending;
    bool has_replied;
};

/* link.c */
struct link *link_new(uv_loop_t *loop, const struct link_callbacks *callbacks, void *context);
void link_end_cell(struct link *link);
/* Removes the oldest query, and calls it back unless it was cancelled. */
void link_end_first_query(struct link_queries *queries, json_t *reply, const struct failure *failure);
/* Returns whether an interrupt was taken, and keeps all other bytes in `crash_report`. */
bool link_read_notices(struct link *link);

/* messages.c */
bool messages_handle_reply(struct link *link, json_t *message);
void messages_connect(struct link *link, int socket);
enum control_result messages_receive(struct link *link);
/* Starts or stops reading the pipes and the control socket, as `paused` and `parsing` say. */
void messages_update_reading(struct link *link);
/* For a link that closes: a frame that is still being checked will be dropped. */
void messages_abandon(struct link *link);

/* copy.c. The first three handle a copy's messages. */
bool copy_handle_name(struct link *copy, json_t *message);
bool copy_handle_pickling(struct link *copy, json_t *message);
bool copy_handle_reply(struct link *copy, json_t *message);
/* Kills it, if it still lives, and reports that. */
void copy_end(struct link *copy);
void copy_close(struct link *copy);
bool copy_handle_saver(struct link *kernel, json_t *message);
void copy_end_saver(struct link *kernel);

/* points.c */
point_trouble_callback points_on_trouble;
void points_begin_cell(struct link *link, int64_t count, const json_t *request);
void points_end_cell(struct link *link);
/* The variables have changed other than by an execution, so no rollback may go back past now. */
void points_note_change(struct link *link);
/* The kernel has sent something that would have come after the twin. It may call back. */
void points_stop_awaiting_twin(struct link *link);
bool points_handle_standby(struct link *link, json_t *message);
/* After the kernel's exit. Each is true, and fills `way` with arrays to release, if a point has taken over.
 */
bool points_end_rewind(struct link *link, bool was_killed, struct link_return *way);
bool points_roll_back(struct link *link, struct link_return *way);

/* death.c */
void death_on_exit(void *context, const struct process_exit *exit);
/* Goes on with a death that had to wait for a large frame. */
void death_continue(struct link *link);

#endif
