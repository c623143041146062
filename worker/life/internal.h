/* What the files of worker/life share. */
#ifndef KERNELGATE_LIFE_INTERNAL_H
#define KERNELGATE_LIFE_INTERNAL_H

#include <assert.h>
#include <sys/queue.h>

#include "kernelgate/json.h"
#include "kernelgate/text.h"
#include "worker/life/life.h"

enum opening_step {
    OPENING_SANDBOX,
    OPENING_PACKAGES,
    OPENING_FILES,
    OPENING_KERNEL,
    OPENING_VARIABLES,
};

enum save_scope {
    SAVE_EVERYTHING,
    SAVE_FILES,
    SAVE_NOTHING, /* A read-only session leaves with the checkpoint that it came with. */
};

enum life_request {
    REQUEST_NONE,
    REQUEST_RESTART,
    REQUEST_FORK,
    REQUEST_PAUSE,
    REQUEST_PAUSE_FILES, /* A `pause` with `variables: false`. */
};

/* In rising order of urgency. A more urgent departure replaces a lesser one. */
enum departure_kind {
    DEPARTURE_NONE,
    DEPARTURE_FREEZE, /* For idleness. Any use of the session calls it off. */
    DEPARTURE_PAUSE,
    DEPARTURE_GIVE_WAY, /* A pause, because another user has been given its slot. */
    DEPARTURE_MOVE,
    DEPARTURE_EVACUATE, /* A move off a worker that is stopping, so staying is no choice. */
};

/* An order to leave can come in any state, and stands until the session has left or a save has failed. */
struct departure {
    enum departure_kind kind;
    enum {
        WORK_MAY_FINISH, /* Until `deadline_ms`. */
        WORK_TOLD_TO_STOP,
    } work;
    const char *reason;
    int64_t deadline_ms;
    int failed_saves;
    struct failure variables_error; /* Once it is set, only the files are saved. */
};

struct expiry {
    int64_t used_ms;
    int64_t at_unix_ms; /* Or 0. */
    enum {
        ON_EXPIRY_DEFAULT,
        ON_EXPIRY_CLOSE,
        ON_EXPIRY_PAUSE,
    } action;
};

struct backup_schedule {
    bool is_running;
    struct failure warning; /* Why it is behind, once the user has been told so. */
    int failures;           /* In a row. */
    int64_t due_ms;         /* 0 until the session is first ready. */
    int64_t early_ms;       /* The wait for a copy's next one, while its original's work is unsaved; or 0. */
    int64_t began_ms;
    int64_t safe_ms; /* All that was done before this is in the checkpoint. */
    enum {
        ASK_NONE,
        ASK_WAITING, /* One that is under way began before the asking, and so does not count. */
        ASK_RUNNING,
    } ask;
    struct failure outcome; /* Of the last one. */
};

struct pending_life_effect {
    struct life_effect effect;
    STAILQ_ENTRY(pending_life_effect) order;
};

struct life {
    enum life_state state;
    union {
        enum opening_step step;    /* LIFE_OPENING */
        struct failure load_error; /* LIFE_READ_ONLY */
        enum save_scope scope;     /* LIFE_QUIETING */
        bool all_stopped;          /* LIFE_FREEZING */
    };
    enum life_request request; /* The one that DO_REPLY or DO_REFUSE has yet to end. */
    struct departure departure;
    struct expiry expiry;
    struct backup_schedule backup;

    enum life_kernel kernel;
    int64_t kernel_deadline_ms; /* KERNEL_STARTING */
    bool is_rebuilding;         /* KERNEL_STARTING, but with variables to lose. */
    int fatal_loads;            /* Kernels that have died in loading the variables. */

    struct life_config config; /* Without its pointers, for which the next two stand. */
    char *name;
    json_t *checkpoint;
    json_t *undone;  /* The executions that its checkpoint lacks, if it may lack any; or NULL. */
    json_t *resumed; /* What came back from the checkpoint, or NULL. */
    bool loss_is_untold;
    bool saves_mark;                     /* For a fork. That takes the kernel's one place for a saver. */
    bool opens_live, borrows_checkpoint; /* ORIGIN_FORK */
    int64_t next_save_ms;                /* No save that nobody asked for starts before this. */
    STAILQ_HEAD(, pending_life_effect) effects;
};

/* life.c */
struct life_effect *life_do(struct life *life, enum life_effect_type type);
/* `text` is copied, and may be NULL. */
struct life_effect *life_do_text(struct life *life, enum life_effect_type type, const char *text);
/* One line for the next cell: what was lost, and what to do about it. Notices add up, and outlast a move. */
void life_notify(struct life *life, enum notice_topic topic, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* These take `fields`, which may be NULL. */
void life_announce(struct life *life, const char *state, const char *reason, json_t *fields);
void life_reply(struct life *life, json_t *fields);
void life_refuse(struct life *life, const struct failure *failure);
bool life_is_asked_to_pause(const struct life *life);
bool life_is_saving(const struct life *life);
bool has_saved_variables(const json_t *description);
void life_keep_checkpoint(struct life *life, json_t *description, bool with_prompts);
void life_stop_everything(struct life *life, const char *reason);
void life_end(struct life *life, enum life_ending ending, const char *reason);

/* opening.c */
void opening_fail(struct life *life, const struct failure *failure);
void opening_kernel_ready(struct life *life, struct moment now);
void opening_fall_back_to_files(struct life *life, struct moment now, const char *cause);

/* losses.c */
/* What has become of the files of a session that comes back after a fault. */
const char *losses_tell_of_files(const struct life *life);
/* For a session that has just come back: leaves notices of whatever did not come back with it. */
void losses_tell(struct life *life, struct moment now);
/* For a new session. If it takes the name of one that expired, leaves a notice and gives its static gist. */
const char *losses_tell_of_expiry(struct life *life, struct moment now);

/* undone.c */
/* The ids, in a new array. `checkpoint` may be NULL. */
json_t *undone_find(const json_t *remembered, const json_t *checkpoint);
/* Why it left its last worker with the variables of an earlier checkpoint, or NULL. */
const char *undone_why_older_variables(const struct life *life);
/* Adds them to `resumed`. */
void undone_describe(struct life *life);
/* Some sentences, to free. */
char *undone_tell(const struct life *life);

/* backup.c */
/* If one is under way. It will begin again as soon as it can. */
void backup_cancel(struct life *life);
/* For a copy that has opened with no checkpoint of its own. */
void backup_hasten(struct life *life);
int64_t backup_deadline(const struct life *life);
void backup_tick(struct life *life, struct moment now, const struct life_activity *activity);

/* kernel.c */
void life_start_kernel(struct life *life, struct moment now);
void life_stop_kernel(struct life *life);
/* True if it did something, whose outcome the other rules must wait for. */
bool life_tick_kernel(struct life *life, struct moment now, const struct life_activity *activity);

/* departure.c */
void departure_order(struct life *life, enum departure_kind kind, const char *reason, int64_t deadline_ms);
void departure_saved(struct life *life, struct moment now, json_t *description,
                     const struct failure *failure);
int64_t departure_deadline(const struct life *life, const struct life_activity *activity);
void departure_tick(struct life *life, struct moment now, const struct life_activity *activity);

/* fork.c */
void fork_saved(struct life *life, json_t *description, const struct failure *failure);
/* If this is a copy whose original still waits, ends that wait. */
void fork_tell_original(struct life *life, json_t *skipped, const struct failure *failure);
/* True if it was being opened live, and is now reserved again. */
bool fork_awaits_checkpoint_after(struct life *life, const struct failure *failure);
/* The session is ending, whichever side of a fork it is on. */
void fork_abandon(struct life *life);

/* freezing.c */
/* It has been idle for too long. */
void freezing_order(struct life *life, struct moment now, const char *reason);
/* Once it is saved. False if it is to give up its processes instead. */
bool freezing_begin(struct life *life);
/* Its stopped processes are of no more use, so it is left with its checkpoint. */
void freezing_fail(struct life *life, const char *reason);
int64_t freezing_deadline(const struct life *life, struct moment now);
void freezing_tick(struct life *life, struct moment now, const struct life_activity *activity);

/* expiry.c */
int64_t expiry_lifetime_deadline(const struct life *life, struct moment now);
int64_t expiry_deadline(const struct life *life, struct moment now, const struct life_activity *activity);
void expiry_tick(struct life *life, struct moment now, const struct life_activity *activity);

#endif
