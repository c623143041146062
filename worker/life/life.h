/*
 * The rules of a session's life on one worker: opening, restarting, forking, pausing, moving, expiring and
 * ending. Nothing here touches a socket, a process, a clock or the settings. Each event is a function that
 * leaves effects, which the caller takes with life_take_effect and carries out in order.
 *
 * A session gives up its processes only once its checkpoint is stored, or with a word of what was lost.
 */
#ifndef KERNELGATE_LIFE_H
#define KERNELGATE_LIFE_H

#include "worker/machine/machine.h"

struct life;

enum life_state {
    LIFE_ASSIGNED,  /* Waiting for its first request. */
    LIFE_RESERVED,  /* The copy that a fork makes, waiting to be opened. */
    LIFE_OPENING,   /* Getting its sandbox, files, kernel and variables. */
    LIFE_READY,     /* Taking requests. */
    LIFE_READ_ONLY, /* The same, with no kernel: its checkpoint did not load, and is kept. */
    LIFE_RESTARTING,
    LIFE_CLAIMING_NAME, /* This and the next two are the steps of a fork, as the original sees them. */
    LIFE_SAVING_FOR_COPY,
    LIFE_AWAITING_COPY,
    LIFE_QUIETING, /* About to be saved and leave, once the modules' calls have ended. */
    LIFE_SAVING_TO_LEAVE,
    LIFE_FREEZING, /* Idle and saved; its processes are being stopped. */
    LIFE_FROZEN,   /* Paused, and so not this worker's, but its stopped processes are still here. */
    LIFE_ENDED,    /* No longer this worker's. */
};

enum life_kernel {
    KERNEL_NONE,
    KERNEL_DEAD, /* A new one starts once the cell that it died under has ended. */
    KERNEL_STARTING,
    KERNEL_READY,
};

enum life_origin {
    ORIGIN_NEW,
    ORIGIN_PAUSED,
    ORIGIN_LOST,
    ORIGIN_FORK,
};

enum life_ending {
    ENDING_CLOSED,
    ENDING_PAUSED,
    ENDING_MOVED,
    ENDING_LOST,
    ENDING_FENCED, /* This worker was taken for dead, so it may say nothing more about the session. */
};

/* All is borrowed. */
struct life_config {
    const char *session;
    enum life_origin origin;
    bool from_archive;    /* With ORIGIN_LOST: no worker died, but `kernelgate restore` brought it back. */
    json_t *checkpoint;   /* The description of its last one, or NULL. */
    bool has_last_files;  /* After a fault, its files come from a folder that outlasted it, not from that. */
    bool has_workspace;   /* Its files are there, so no fault or checkpoint changes them. */
    bool is_child;        /* It shares a parent's folder, so it is never saved, and leaves with the parent. */
    const json_t *expiry; /* As for life_set_expiry, perhaps with an earlier `expires_at`. */
    double idle_timeout_s, max_idle_timeout_s; /* 0 for none. */
    double backup_interval_s;                  /* How far its checkpoint may fall behind; 0 for no backups. */
    double backup_phase;                       /* Random, from 0 to 1. */
    double kept_s;                             /* How long a lost session is kept. */
    const json_t *remembered;                  /* As in struct bus_assignment, or NULL. */
    bool closes_when_idle;                     /* Unless `on_expiry` says otherwise. */
    bool freezes_when_idle;                    /* Otherwise a pause for idleness ends its processes. */
    int64_t expired_at; /* Unix time at which an earlier session of its name expired, or 0. */
};

/* What goes on in the session that the rules here only wait for. */
struct life_activity {
    bool in_use;          /* Something is open in it or a child, so it is not idle. */
    bool busy;            /* It has a cell, a query or a policy check open, or a child has a cell. */
    bool cell_running;    /* One of its own has started, and is not done. */
    bool background_work; /* A transfer or command, also a child's, or a request that awaits approval. */
    bool module_calls;    /* A module has a call open, for it or for a child. */
    bool backups_crowded; /* Enough other sessions are being saved in the background. */
    bool saves_queued;    /* A save would have to wait its turn. */
    bool awake_children;  /* Some child is not frozen. */
    bool parent_freezes;  /* For a child: life_is_to_freeze holds for its parent. */
};

/* Where an event is named, it must follow, unless the work is cancelled or its kernel stopped first. */
enum life_effect_type {
    DO_STATUS, /* Append the `status` `word`, with the reason `text` and the members of `value`, if any. */
    DO_LOG,    /* Log `failure` as an error if it is set, and otherwise `text`. */
    DO_NOTICE, /* Add `text`, on the enum notice_topic `number`, to what the next cell is told. */
    DO_DROP_KERNEL_NOTICES,

    DO_BUILD_SANDBOX,     /* life_sandbox_built */
    DO_DROP_SANDBOX,      /* With its volume: a copy could not be opened live. */
    DO_INSTALL,           /* The session's `dependencies`: life_installed. */
    DO_RESTORE_FILES,     /* From the checkpoint `value`: life_files_restored. */
    DO_RESTORE_VARIABLES, /* The same: life_variables_restored. */
    DO_SAVE,              /* With the variables if `flag`: life_saved. */
    DO_CANCEL_JOB,        /* The save or restore that is under way. */
    DO_BACK_UP,           /* Save what has changed, or if `flag` all, while it works on: life_backed_up. */
    DO_CANCEL_BACKUP,
    DO_SAVE_FAILED,       /* Record `failure`. */
    DO_KEEP_CHECKPOINT,   /* Record `value` as the session's, along with its open prompts if `flag`. */
    DO_DELETE_CHECKPOINT, /* `value` */

    DO_START_KERNEL, /* life_kernel_started */
    DO_STOP_KERNEL,
    DO_APPLY_SETUP,     /* From now on, start kernels with the options that have been approved. */
    DO_SET_COUNT,       /* `number` cells have run. */
    DO_RUN_CELLS,       /* The kernel can take them. */
    DO_WIND_DOWN,       /* Cancel and interrupt the cells, its children's too, for the reason `text`. */
    DO_ABORT_CELLS,     /* End them at once, for the reason `text`. */
    DO_RELEASE_MODULES, /* They must end their calls, its children's too, and let go of the sandbox. */

    DO_FREEZE, /* Stop its processes: life_processes_stopped. */
    DO_THAW,
    DO_WAKE_CHILDREN,  /* Tick them, since what they may do has changed. */
    DO_RELEASE_FROZEN, /* Hand it back to the bus as paused, and keep all else until life_thaw or the end. */
    DO_FORGET_FROZEN,  /* A frozen session's last effect, in place of DO_RELEASE. `text` says why. */

    DO_CLAIM_NAME, /* For each copy: life_fork_live, life_fork_by_checkpoint or a failed life_copies_opened.
                    */
    /* Give the reserved copies life_open_copy with the checkpoint `value`, or without one
     * life_open_live_copy. */
    DO_OPEN_COPY,
    DO_CLOSE_COPY,    /* End the fork, and give its copies life_close_copy with the reason `text`. */
    DO_TELL_ORIGINAL, /* This copy is ready, but for the `skipped` in `value`; or else has met `failure`. */

    DO_REPLY,  /* End the `restart`, `pause` or `fork` with the fields `value`, and if `flag` its expiry. */
    DO_REFUSE, /* End it with `failure`. */
    DO_REFUSE_HELD,   /* Refuse the requests that wait their turn, with `failure`. */
    DO_DISMISS_CALLS, /* The same and any other that blocks them; or, with no failure, forward them. */

    DO_DESCRIBE,       /* Bring the session's record up to date. */
    DO_DETACH,         /* Take it off the worker's and its parent's lists, and close its children. */
    DO_CANCEL_PROMPTS, /* Those that requests made. */
    DO_RELEASE,        /* Hand it back to the bus, after the enum life_ending `number`, called `word`. */
};

struct life_effect {
    enum life_effect_type type;
    struct failure failure; /* Its code is FAILURE_NONE where there is none. */
    json_t *value;          /* Owned, as is `text`; release them with life_effect_clear. */
    char *text;
    const char *word; /* Static. */
    int64_t number;
    bool flag;
};

struct life *life_new(const struct life_config *config, struct moment now);
void life_free(struct life *life);
bool life_take_effect(struct life *life, struct life_effect *effect);
void life_effect_clear(struct life_effect *effect);

/* Tick whenever the activity may have changed, after each batch of effects, and at the deadline, if any. */
void life_tick(struct life *life, struct moment now, const struct life_activity *activity);
int64_t life_deadline(const struct life *life, struct moment now, const struct life_activity *activity);

/* Opening. `for_restart`: the first request is a `restart`, which DO_REPLY or DO_REFUSE will end. */
void life_open(struct life *life, bool for_restart);
void life_sandbox_built(struct life *life, struct moment now, bool must_install,
                        const struct failure *failure);
void life_installed(struct life *life, struct moment now, const struct failure *failure);
void life_files_restored(struct life *life, struct moment now, const struct failure *failure);
void life_variables_restored(struct life *life, struct moment now, json_t *result,
                             const struct failure *failure);

/* The kernel. A death that a standby has made good counts only while the session opens. */
void life_kernel_started(struct life *life, struct moment now, const struct failure *failure);
void life_kernel_died(struct life *life, struct moment now, const char *cause);
/* A standby has taken over, but can run no cell until life_kernel_rebuilt or a failed life_kernel_started. */
void life_kernel_rebuilding(struct life *life, struct moment now);
void life_kernel_rebuilt(struct life *life, struct moment now);
/* A request needs a kernel, and there is none. */
void life_need_kernel(struct life *life, struct moment now);
void life_setup_approved(struct life *life, struct moment now);

/* Requests, for when life_takes_requests. DO_REPLY or DO_REFUSE ends each exactly once. */
void life_restart(struct life *life, struct moment now);
void life_pause(struct life *life, bool with_variables);
void life_fork(struct life *life);

/* `description` is borrowed, and gains members. */
void life_saved(struct life *life, struct moment now, json_t *description, const struct failure *failure);

/* The same. With neither, nothing had changed; with both, only a part was saved. */
void life_backed_up(struct life *life, struct moment now, json_t *description, const struct failure *failure);

/* Has one begin as soon as it can, whatever the interval. */
void life_ask_for_backup(struct life *life);
/* NULL until that one has ended. Then its failure, whose code is FAILURE_NONE if all was saved. */
const struct failure *life_asked_backup_outcome(const struct life *life);

/* A fork: the original's events. It may go by checkpoint after going live, for the copies that are left. */
void life_fork_live(struct life *life);
void life_fork_by_checkpoint(struct life *life, bool of_mark);
/* With a failure, it can come at any step. */
void life_copies_opened(struct life *life, json_t *reply, const struct failure *failure);

enum copy_checkpoint {
    CHECKPOINT_OWNED,
    CHECKPOINT_BORROWED,     /* Other copies load it too, so this one has none once it has opened. */
    CHECKPOINT_TO_MOVE_WITH, /* It is the copy's own, and this worker has no room. */
};

/* A copy's events. One that fails to open live is LIFE_RESERVED again. */
void life_open_copy(struct life *life, json_t *checkpoint, enum copy_checkpoint use);
void life_open_live_copy(struct life *life);
void life_close_copy(struct life *life, const char *reason);

/* Orders to leave, for any time before the end. Cells may run until `deadline_ms`. `reason` is static. */
void life_give_way(struct life *life, int64_t deadline_ms);
void life_move(struct life *life, const char *reason, int64_t deadline_ms, bool worker_is_stopping);
/* A read-only session pauses, since the worker that it is placed on next may be able to load it. */
void life_resume_requested(struct life *life, struct moment now);
void life_close(struct life *life, const char *reason);
void life_fenced(struct life *life);

/* Freezing. If its processes do not stop, or stir at any time before DO_THAW, `stopped` is false. */
void life_processes_stopped(struct life *life, bool stopped);
/* For a frozen session: it is this worker's again; or its processes are to end, and it stays paused. */
void life_thaw(struct life *life, struct moment now);
void life_end_frozen(struct life *life, const char *reason);
bool life_is_to_freeze(const struct life *life);
/* From DO_FREEZE until DO_THAW or the end. */
bool life_has_stopped_processes(const struct life *life);

/* It has just been used, so its idle time starts again. */
void life_touch(struct life *life, struct moment now);
/* Takes `lifetime_s` and `on_expiry` from `fields`, where they are given. */
void life_set_expiry(struct life *life, struct moment now, const json_t *fields);
/* Unix time, or 0. */
int64_t life_expires_at(const struct life *life);
/* "close", "pause", or NULL if nobody has chosen. */
const char *life_on_expiry(const struct life *life);

enum life_state life_state(const struct life *life);
enum life_kernel life_kernel(const struct life *life);
/* It is open, and is neither being saved nor about to be. */
bool life_is_awake(const struct life *life);
/* Its folder may go once it has been saved, so a change that is made there now could be lost. */
bool life_is_giving_up_folder(const struct life *life);
bool life_takes_requests(const struct life *life);
bool life_is_departing(const struct life *life);
/* New cells must wait for the next worker, or a busy session would never come to rest. */
bool life_holds_back_cells(const struct life *life);
/* Why it is read-only, or NULL. */
const struct failure *life_load_error(const struct life *life);
/* It was lost, and has opened read-only, so no cell has heard. Its next stay must have ORIGIN_LOST too. */
bool life_has_untold_loss(const struct life *life);
/* Why its checkpoint has fallen too far behind, or NULL. */
const struct failure *life_backup_error(const struct life *life);
/* Borrowed, or NULL. */
json_t *life_checkpoint(const struct life *life);
/* What `resume` replies, as a new object. */
json_t *life_describe_resume(const struct life *life);

#endif
