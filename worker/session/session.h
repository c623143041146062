/*
 * A live session: the machine that holds its rules, and the sandbox, kernel and log that carry them out.
 * Whatever happens to it changes its fields and then calls session_step, which does all that follows.
 */
#ifndef KERNELGATE_SESSION_H
#define KERNELGATE_SESSION_H

#include <sys/queue.h>

#include "kernelgate/bus_worker.h"
#include "kernelgate/requests.h"
#include "worker/checkpoint/checkpoint.h"
#include "worker/machine/machine.h"
#include "worker/machine/output.h"
#include "worker/module.h"
#include "worker/session/excerpt.h"
#include "worker/worker.h"

enum {
    MAX_LABELS = 64
};

enum session_state {
    SESSION_ASSIGNED, /* Waiting for its first request, or for the checkpoint that it is a fork of. */
    SESSION_OPENING,
    SESSION_READY,
    SESSION_QUIETING, /* About to be paused, once the modules' calls have ended. */
    SESSION_SAVING,
    SESSION_GONE, /* No longer this worker's; freed once its last call has ended. */
};

enum limit_check {
    CHECK_NONE,
    CHECK_UNDER_WAY,
    CHECK_ABANDONED,
};

enum departure {
    DEPARTURE_NONE,
    DEPARTURE_PAUSE,
    DEPARTURE_GIVE_WAY, /* A pause, because another user has been given its slot. */
    DEPARTURE_MOVE,
};

/* A call, with what only the dispatcher knows of it. */
struct open_call {
    struct call call;
    TAILQ_ENTRY(open_call) order;
    struct bus_request *bus_request;
    const struct request_handler *handler;
    bool by_module;
    bool at_work; /* Counted in `working`. */
    bool approved;
    int64_t approval_number;
};

TAILQ_HEAD(call_list, open_call);

struct session {
    struct worker *worker;
    struct bus_session *bus; /* NULL once gone. */
    char user[ID_SIZE], name[ID_SIZE];
    json_t *options, *labels;
    enum session_state state;
    struct machine *machine;
    uv_timer_t timer;
    bool stepping, step_again;

    struct session *parent;
    LIST_HEAD(, session) children;
    LIST_ENTRY(session) sibling;

    struct volume *volume; /* Held, from when it has a sandbox. A child holds its parent's. */
    struct sandbox *sandbox;
    struct sandbox *plain_sandbox; /* Holds the kernel instead, while the setup awaits approval. */
    struct packages *packages;
    struct changes *changes;
    void *module_data[MAX_MODULES];

    struct link *link;
    bool kernel_ready, reading_paused, wants_kernel;
    bool restarting;            /* `current` is a `restart`, which ends when the new kernel is ready. */
    int64_t kernel_deadline_ms; /* For a kernel that is starting, or answering a query; otherwise NEVER. */

    /* The cell between its `started` and its `done`. */
    char execution[ID_SIZE];
    struct output output;
    struct excerpt excerpt;
    struct measurement measurement;
    bool cell_failed;
    enum limit_check check;
    json_t *installing; /* {request, requirements} while packages are being installed. */

    struct call_list held;       /* Waiting their turn, in the order in which they came. */
    struct call_list unapproved; /* Waiting for a person. */
    struct open_call *current;   /* The one that those in `held` wait for, or NULL. */
    struct policy_check *policy_check;
    struct query *query;
    size_t open_calls, held_bytes;
    size_t working, holds; /* Modules' open calls, and their work that outlasts a call. */
    int64_t approvals_asked;

    json_t *checkpoint; /* The last one, or NULL. */
    struct checkpoint_job *job;
    checkpoint_done on_saved;
    struct session *copy, *original; /* The two ends of a fork that is under way. */
    struct claim *claim;
    bool is_new, was_lost, wants_variables;
    const struct call *opened_for; /* A `restart` that the opening has already served. */
    json_t *resumed;               /* What `resume` replies, or NULL. */
    /* Why the checkpoint did not load. Until a `restart` the session is read-only, and keeps it. */
    struct failure mishap;

    enum departure departure;
    const char *departure_reason;
    int64_t wind_down_ms; /* When a departing session's cells are stopped, or NEVER. */
    int64_t retry_ms;     /* No save starts by itself before this. */
    int failed_saves;
    struct failure unsavable; /* Why a session that must leave saves its files without its variables. */
    bool wound_down;
    int64_t active_ms;
    int64_t expires_at; /* Unix time, or 0. */
    char on_expiry[8];
};

/* session.c */
struct session *session_new(struct worker *worker, struct bus_session *bus,
                            const struct bus_assignment *from);
struct session *session_find(const struct worker *worker, const char *user, const char *name);
struct moment session_now(const struct session *session);
void session_step(struct session *session);
/* Steps on the next turn of the loop. */
void session_wake(struct session *session);
void session_describe(struct session *session);
void session_release_modules(struct session *session);
/* Ends everything, reports the state that `how` stands for and hands the session back to the bus. */
void session_leave(struct session *session, enum bus_release how, const char *reason);
void session_fenced(struct session *session);
void session_log(const struct session *session, int level, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* opening.c */
/* Its parent is here, but is still being resumed or saved. */
bool opening_awaits_parent(const struct session *session);
void opening_begin(struct session *session);
void opening_fail(struct session *session, const struct failure *failure);
/* The kernel that an opening session started is ready, or has failed to be. */
void opening_kernel_started(struct session *session, const struct failure *failure);
/* The checkpoint will not load here: opens with no kernel, so that its files can be read. */
void opening_settle_for_files(struct session *session, const char *cause);

/* saving.c */
void saving_step(struct session *session);
int64_t saving_deadline(const struct session *session);
void saving_depart(struct session *session, enum departure departure, const char *reason,
                   int64_t wind_down_ms);
void saving_cancel(struct session *session);
/* Lets go of a dead kernel, failing any save that was reading it, and asks for a new one. */
void saving_kernel_lost(struct session *session);

/* `done` gets the description, which is then the session's to keep or delete. */
void saving_begin(struct session *session, bool with_variables, checkpoint_done done);
/* Makes it the session's last checkpoint. */
void saving_keep(struct session *session, json_t *description);
void handle_pause(struct call *call);
void handle_give_way(struct call *call);

/* setup.c */
/* For a new session: withholds the options of this `create`, if they need approval. */
void setup_review(struct session *session, const json_t *request);
/* What the session's record keeps of a withheld setup, to release; or NULL. */
json_t *setup_to_record(const struct session *session);
void setup_restore(struct session *session, const struct bus_assignment *from);
struct sandbox *setup_kernel_sandbox(struct session *session, struct failure *failure);
/* Once the setup is approved, starts the session's real kernel. */
void setup_step(struct session *session);

/* fork.c */
void handle_fork(struct call *call);
void fork_copy_opened(struct session *copy, const struct failure *failure);
void fork_cancel(struct session *session);

/* expiry.c */
void expiry_configure(struct session *session, const json_t *fields);
int64_t expiry_deadline(const struct session *session);
void expiry_step(struct session *session);
/* Notes that the session, and so its parent, is in use. */
void session_touch(struct session *session);

/* kernel.c */
void kernel_stop(struct session *session);
/* Starts one. If that fails, a ready session's cells end and its requests are refused. */
void kernel_launch(struct session *session);
/* The same in place of an earlier kernel, announced by a `status` event in which `flag` is true. */
void kernel_renew(struct session *session, const char *flag, const char *reason);
/* Lets cells start, if the kernel is ready and is the one that runs them. */
void kernel_offer(struct session *session);
/* Tells the machine what the running cell is doing, for its timeout. */
void kernel_note_activity(struct session *session);
void kernel_step(struct session *session);

/* effects.c */
void effects_run(struct session *session);
void effects_cancel(struct session *session);
/* Installs for `request`, with progress on the session's stderr and a record in the audit. */
int install_begin(struct session *session, json_t *request, json_t *requirements, struct failure *failure);
void opening_installed(struct session *session, const struct failure *failure);

/* events.c */
extern const struct output_sink events_sink;
void events_append(struct session *session, const json_t *event, const char *memo);
void events_stream(struct session *session, int stream, const char *text, size_t size);
void events_output(struct session *session, const char *type, const char *members, size_t size);
void events_status(struct session *session, const char *state, const char *reason, json_t *fields);
void events_stored(struct session *session);

/* calls.c */
void calls_receive(struct session *session, struct bus_request *request);
void calls_step(struct session *session);
void calls_decide(struct session *session, int64_t number, const char *decision);
/* Makes the session's later requests wait until this one has ended. */
void call_block(struct call *call);
/* Refuses the calls that have not begun or are blocking; or, without a failure, passes the former on. */
void calls_dismiss(struct session *session, const struct failure *failure);
void calls_refuse_held(struct session *session, const struct failure *failure);

/* requests.c */
extern const struct request_handler session_handlers[];

/* queries.c */
void handle_query(struct call *call);
char *query_question(const struct call *call);
void query_overdue(struct session *session);
void query_abandon(struct session *session);

/* records.c */
void record_execution(struct session *session, const json_t *request, json_t *done, const char *digest);
void record_answer(struct session *session, const json_t *asked, const json_t *answered);
void record_refusal(struct session *session, const json_t *request, const struct failure *failure);
/* `request` is NULL where the session's own code asked. */
void record_install(struct session *session, const json_t *request, json_t *requirements,
                    const struct failure *failure);

#endif
