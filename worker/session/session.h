/*
 * A live session: the two machines that hold its rules (worker/life for the session, worker/machine for its
 * cells and prompts), and the sandbox, kernel and log that carry them out. Whatever happens to it is given to
 * a machine as an event, and then session_step does all that follows.
 */
#ifndef KERNELGATE_SESSION_H
#define KERNELGATE_SESSION_H

#include <sys/queue.h>

#include "kernelgate/bus_worker.h"
#include "kernelgate/deferred.h"
#include "kernelgate/requests.h"
#include "worker/checkpoint/checkpoint.h"
#include "worker/launcher/launcher.h"
#include "worker/life/life.h"
#include "worker/machine/machine.h"
#include "worker/machine/output.h"
#include "worker/module.h"
#include "worker/notify/notifier.h"
#include "worker/session/backup.h"
#include "worker/session/excerpt.h"
#include "worker/session/history.h"
#include "worker/worker.h"

enum {
    MAX_LABELS = 64
};

enum limit_check {
    CHECK_NONE,
    CHECK_UNDER_WAY,
    CHECK_ABANDONED,
};

/* A call, with what only the dispatcher knows of it. */
struct open_call {
    struct call call;
    TAILQ_ENTRY(open_call) order;
    struct worker *worker;
    struct bus_request *bus_request;
    const struct request_handler *handler;
    bool by_module;
    bool at_work; /* Counted in `in_modules`. */
    bool approved, passed_policy;
    int64_t approval_number;
};

TAILQ_HEAD(call_list, open_call);

struct calls {
    struct call_list held;             /* Waiting their turn, in the order in which they came. */
    struct call_list unapproved;       /* Waiting for a person. */
    struct open_call *blocking;        /* The one that those in `held` wait for, or NULL. */
    struct policy_check *policy_check; /* For `blocking`, while its code is checked. */
    size_t open, in_modules, held_bytes;
    int64_t approvals_asked;
};

/* The cell between its `started` and its `done`. */
struct running_cell {
    char id[ID_SIZE]; /* Empty between cells. */
    struct excerpt excerpt;
    struct measurement measurement;
    bool failed;
    enum limit_check check;
};

/* See forking.h. */
struct fork_ends {
    struct fork *own;        /* The one that it is the original of, or NULL. */
    struct fork_copy *place; /* Its place in one that is making it, or NULL. */
    const json_t
        *waking_request; /* A `fork` for which it came back from a checkpoint. Only to compare with. */
    bool had_guest;      /* A token for this session alone has been able to run code in this sandbox. */
};

/* What a checkpoint that is being saved will not hold; see census.c. */
struct census {
    struct link_query *query;
    json_t *found;
    json_t *programs; /* Those that ran before its commands were ended, or NULL. */
};

/* The session's side of worker/folders. A child has no entry. */
struct own_folder {
    struct folder *entry; /* Once it works in it, or from the start if it resumes in one that was kept. */
    bool was_kept;
    bool is_claimed; /* It works there, so the folder may hold what no checkpoint does. */
    json_t *last;    /* The mark of the folder that it last worked in, on whichever worker. */
};

/* Parcels of files that are on their way to `recovered/`. */
struct recovery {
    json_t *waiting;
    json_t *ignored_until;       /* By each parcel's id. */
    struct unpacking *unpacking; /* Or NULL. */
    bool comes_first;            /* They came with the assignment, so requests wait for them. */
};

/* Looking for a session's workspace on disk, which comes before the session opens. */
struct workspace_search {
    bool is_over;
    struct failure *failure; /* Owned, or NULL. */
};

struct session {
    struct worker *worker;
    struct bus_session *bus; /* NULL once it is no longer this worker's. */
    char user[ID_SIZE], name[ID_SIZE];
    json_t *options, *labels;
    bool is_new; /* Until its first `create` has been answered. */
    struct life *life;
    struct machine *machine;
    uv_timer_t timer;
    struct deferred waking;
    bool stepping, step_again;

    struct session *parent;
    LIST_HEAD(, session) children;
    LIST_ENTRY(session) sibling;
    struct fork_ends fork;
    struct bus_frozen *frozen; /* In place of `bus`, while it is frozen. */
    TAILQ_ENTRY(session) frozen_order;
    bool works_in_background; /* As its record has it. */
    int64_t next_background_note_ms;
    struct census census;

    struct volume *volume; /* Held, from when it has a sandbox. A child holds its parent's. */
    struct own_folder folder;
    struct recovery recovery;
    struct workspace *workspace; /* Held, or NULL. A child holds its parent's. */
    struct workspace_search workspace_search;
    struct sandbox *sandbox;
    struct sandbox *plain_sandbox; /* Holds the kernel instead, while the setup awaits approval. */
    struct packages *packages;
    json_t *installing; /* {request, requirements} while packages are being installed. */
    struct changes *changes;
    struct checkpoint_base *base;
    struct checkpoint_job *job; /* The save or restore that is under way. */
    struct backup backup;
    struct history history;
    void *module_data[MAX_MODULES];
    size_t holds; /* Modules' work that outlasts its call. */

    struct link *link;
    bool reading_paused;
    struct kernel_query *query;
    struct call *queried; /* The one that waits for `query`, if it is such as `complete`. */
    struct output output;
    struct running_cell cell;
    struct calls calls;
    struct notifications notifications;
};

/* session.c */
/* Besides what the bus gives, `from->from` may be "fork". */
struct session *session_new(struct worker *worker, struct bus_session *bus,
                            const struct bus_assignment *from);
struct session *session_find(const struct worker *worker, const char *user, const char *name);
struct moment session_now(const struct session *session);
void session_step(struct session *session);
/* Steps on the next turn of the loop. */
void session_wake(struct session *session);
void session_describe(struct session *session);
/* Notes that the session, and so its parent, is in use. */
void session_touch(struct session *session);
bool session_has_busy_child(const struct session *session);
void session_wake_children(struct session *session);
/* Off this worker, which is draining. `reason` is static. */
void session_move(struct session *session, const char *reason);
/* A session is on its worker's list for as long as the bus has it as that worker's. */
void session_list(struct session *session, struct bus_session *bus);
void session_unlist(struct session *session);
void session_detach(struct session *session);
void session_fenced(struct session *session);
void session_log(const struct session *session, int level, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* lifecycle.c */
/* Carries out the effects of the events that the session's life has been given. A step begins with this. */
void lifecycle_run(struct session *session);
void lifecycle_step(struct session *session);
struct life_activity lifecycle_activity(const struct session *session);

/* opening.c */
/* Its parent is here, but is still being resumed or saved. */
bool opening_awaits_parent(const struct session *session);
/* It is new, and what can be checked of its options so early is in order. */
bool opening_is_new_and_allowed(const struct session *session);
void opening_build_sandbox(struct session *session);
void opening_drop_sandbox(struct session *session);
void opening_install(struct session *session);

/* checkpoints.c */
struct checkpoint_folders save_folders(const struct session *session);
/* Begins a checkpoint that the session itself is to have. The arguments are those of checkpoint_save. */
struct checkpoint_job *save_own(struct session *session, struct link *link, const json_t *kept,
                                checkpoint_done done, void *context);
void save_begin(struct session *session, bool with_variables);
void save_end(struct session *session, json_t *description, const struct failure *failure);
void save_failed(struct session *session, const struct failure *failure);
void save_keep(struct session *session, json_t *description, bool with_prompts);
void restore_files(struct session *session, const json_t *description);
void restore_variables(struct session *session, const json_t *description);
void job_cancel(struct session *session);

/* folder.c */
void own_folder_find(struct session *session, const struct bus_assignment *from);
/* For struct life_config. */
bool own_folder_has_last_files(const struct session *session, const struct bus_assignment *from,
                               bool was_lost);
/* The volume that it is to resume in, or NULL. */
struct volume *own_folder_kept(const struct session *session);
/* That volume still has processes of the session's last stay here. */
bool own_folder_is_busy(const struct session *session);
/* Once the session can change its files, writes down that they are its own. */
void own_folder_claim_if_due(struct session *session);
/* Call it just before the bus releases the session. It logs `farewell`, once that is known to be true. */
void own_folder_leave(struct session *session, enum life_ending ending, int log_level, const char *farewell);
void own_folder_free(struct session *session);

/* recovery.c */
void recovery_add(struct session *session, json_t *parcel);
void recovery_step(struct session *session);
bool recovery_holds_requests(const struct session *session);
void recovery_free(struct session *session);

/* census.c */
/* Before its commands are ended for a save. */
void census_list_programs(struct session *session);
void census_begin(struct session *session, bool with_variables);
/* Adds what it found to `description`, which may be NULL. */
void census_end(struct session *session, json_t *description);

/* Leaves a notice if the watchdog has ended processes between cells. */
void census_step(struct session *session);

/* freezing.c */
void freezing_stop_processes(struct session *session);
void freezing_continue_processes(struct session *session);
void freezing_release(struct session *session);
void freezing_forget(struct session *session, const char *reason);
void freezing_thaw(struct session *session, struct bus_session *bus);
void freezing_unwanted(struct session *session);
/* Ends the oldest frozen sessions' processes, until the live ones all have a slot. */
void freezing_free_slots(struct worker *worker);

/* setup.c */
/* For a new session: withholds the options of this `create`, if they need approval. */
void setup_review(struct session *session, const json_t *request);
/* What the session's record keeps of a withheld setup, to release; or NULL. */
json_t *setup_to_record(const struct session *session);
void setup_restore(struct session *session, const struct bus_assignment *from);
struct sandbox *setup_kernel_sandbox(struct session *session, struct failure *failure);
/* Once the setup is approved, starts the session's real kernel. */
void setup_step(struct session *session);
void setup_apply(struct session *session);

/* forking.c, for the original. With a `closing_reason`, ending the fork closes its copies. */
void handle_fork(struct call *call);
void forking_begin(struct session *original);
void forking_step(struct session *original);
/* Live, if `checkpoint` is NULL. */
void forking_open_copies(struct session *original, json_t *checkpoint);
void forking_end(struct session *original, const char *closing_reason);
/* Before its link closes. */
void forking_lose_kernel(struct session *original);
/* These, and those below that take a `copy`, do nothing for a session that no fork is making. */
void forking_tell_original(struct session *copy, const json_t *skipped, const struct failure *failure);
void forking_lose_copy(struct session *copy);

/* fork_live.c */
bool forking_opens_live(const struct session *copy);
void forking_plan_sandbox(const struct session *copy, struct sandbox_options *options);
/* Before its first kernel starts, and once that is ready. */
void forking_prepare_kernel(struct session *copy);
void forking_note_kernel(struct session *copy);
/* Refuses a token for one session, if its code could reach other sessions from there. */
int call_check_relatives(const struct call *call, struct failure *failure);

/* fork_saved.c */
void forking_save(struct session *original);
void forking_cancel_save(struct session *original);
void forking_note_restored(struct session *copy);

/* kernel.c */
void kernel_start(struct session *session);
void kernel_stop(struct session *session);
bool kernel_is_ready(const struct session *session);
/* Tells the machine what the running cell is doing, for its timeout. */
void kernel_note_activity(struct session *session);

/* effects.c */
void effects_run(struct session *session);
void effects_cancel(struct session *session);
/* Installs for `request`, with progress on the session's stderr and a record in the audit. */
int install_begin(struct session *session, json_t *request, json_t *requirements, struct failure *failure);

/* events.c */
extern const struct output_sink events_sink;
void events_append(struct session *session, const json_t *event, const char *memo);
void events_stream(struct session *session, int stream, const char *text, size_t size);
void events_output(struct session *session, const char *type, const char *members, size_t size);
void events_status(struct session *session, const char *state, const char *reason, json_t *fields);
/* Unix time at which it will be closed, if it is set aside now and never resumed. */
json_t *events_expiry(const struct session *session);
void events_stored(struct session *session);

/* notifications.c */
void notifications_note_event(struct session *session, enum event_type type, const json_t *event);
/* For a session that moves with open prompts: those that nobody has been told of are its next worker's. */
void notifications_export(const struct session *session, json_t *checkpoint);
void notifications_import(struct session *session, const json_t *checkpoint);
void notifications_end(struct session *session);

/* workspace.c */
/* Starts the search if need be. The session is woken when that is over. */
bool session_awaits_workspace(struct session *session);
/* Sets `workspace`, if the session or its parent has one. */
void session_take_workspace(struct session *session);
void session_release_workspace(struct session *session);
int call_check_workspace_access(const struct call *call, struct failure *failure);
void calls_receive_for_workspace(struct worker *worker, const char *user, struct bus_request *request);

/* calls.c */
/* `handler` is NULL if this worker has none for the request. */
struct open_call *call_open(struct worker *worker, struct bus_request *request);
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
void handle_execute(struct call *call);
void handle_restart(struct call *call);
void handle_resume(struct call *call);

/* queries.c */
/* Either `reply` or `failure` is NULL. After a death, the link reports that next, so do not step. */
typedef void query_done(struct session *session, json_t *reply, const struct failure *failure);
/* Asks the idle kernel, with a deadline. Requests wait meanwhile. `done` comes exactly once, and later. */
void query_ask(struct session *session, const char *name, const json_t *fields, query_done *done);
void handle_query(struct call *call);
char *query_question(const struct call *call);
json_t *query_details(const struct call *call);
int64_t query_deadline(const struct session *session);
void query_step(struct session *session);
void query_abandon(struct session *session);

/* records.c */
void record_execution(struct session *session, const json_t *request, json_t *done, const char *digest);
/* `request` is its `exec`. */
void record_job(struct session *session, const json_t *request, const char *outcome);
void record_answer(struct session *session, const json_t *asked, const json_t *answered);
void record_refusal(struct session *session, const json_t *request, const struct failure *failure);
/* `request` is NULL where the session's own code asked. */
void record_install(struct session *session, const json_t *request, json_t *requirements,
                    const struct failure *failure);

#endif
