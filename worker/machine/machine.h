/*
 * The rules of a session: its queue, ids, prompts, approvals, timeouts and interrupts. Nothing here touches a
 * socket, a process or a clock. Each input carries the time and leaves effects, which the caller takes with
 * machine_take_effect and carries out in order.
 *
 * An execution goes: queued, stored, [approved], started, [installed], running, measured, done.
 */
#ifndef KERNELGATE_MACHINE_H
#define KERNELGATE_MACHINE_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "kernelgate/events.h"
#include "kernelgate/failure.h"

enum {
    MACHINE_MAX_WAITING = 1000,
    MACHINE_MAX_WAITING_BYTES = 64000000,
    MACHINE_MAX_PROMPTS = 64,
    MACHINE_MAX_PROMPT_BYTES = 16000000, /* Once the open ones hold this much, only small ones may open. */
    MACHINE_SMALL_PROMPT_BYTES = 100000,
    MACHINE_MAX_NOTICES = 8,
    MACHINE_MAX_NOTICE_BYTES = 2000,
};

#define NEVER INT64_MAX

struct machine;

struct moment {
    int64_t ms; /* Monotonic. */
    int64_t unix_ms;
};

struct machine_config {
    const char *session;
    const char *incarnation;
    int64_t seq; /* Of the log's last event. */
    bool approval;
    double timeout_s;     /* For an execution that names none; 0 for no limit. */
    double max_timeout_s; /* 0 for no ceiling. */
    int64_t grace_ms;     /* How long Python has to take an interrupt. */
};

enum effect_type {
    EFFECT_EVENT,   /* Append `event`. `subject` is a `done`'s request, or an `answered`'s `ask_user`. */
    EFFECT_BEGIN,   /* The cell whose request is `subject` begins: start watching its files and usage. */
    EFFECT_INSTALL, /* Install `value` for `subject`, then call machine_installed. */
    EFFECT_CANCEL_INSTALL,
    EFFECT_RUN,          /* Send `subject` to the kernel as cell `number`. */
    EFFECT_INTERRUPT,    /* Signal the kernel and the cell's children. */
    EFFECT_KILL,         /* Kill the kernel; machine_kernel_died must follow. */
    EFFECT_ANSWER,       /* Give the kernel's prompt `number` the outcome `text`, with `value`. */
    EFFECT_DECISION,     /* The approval `number` ended with `text`: approved, denied or cancelled. */
    EFFECT_MEASURE,      /* The cell is over, with the status `text`: call machine_measured. */
    EFFECT_KEEP_NOTICES, /* They have changed: put machine_export_notices in the session's record. */
};

struct effect {
    enum effect_type type;
    json_t *event, *subject, *value; /* Owned; release them with effect_clear. */
    char *end; /* Owned. A `done` or `answered` as it is remembered with its id, or NULL. */
    int64_t number;
    const char *text; /* Static. */
    char digest[65];  /* The SHA-256 of the code or question behind an event, or "". */
};

struct machine *machine_new(const struct machine_config *config);
void machine_free(struct machine *machine);
bool machine_take_effect(struct machine *machine, struct effect *effect);
bool machine_has_effects(const struct machine *machine);
void effect_clear(struct effect *effect);

/* When machine_tick next has work to do, or NEVER. */
int64_t machine_deadline(const struct machine *machine);
void machine_tick(struct machine *machine, struct moment now, bool standby_is_current);

/* The cell's CPU time so far, and whether its main thread sleeps. Give it before each tick and prompt. */
void machine_note_activity(struct machine *machine, struct moment now, int64_t cpu_ms, bool sleeping);

/* Requests, as checked and stamped by a gateway. Each gives the fields of `ok`, or NULL and a failure. */
json_t *machine_execute(struct machine *machine, struct moment now, json_t *request, struct failure *failure);
json_t *machine_interrupt(struct machine *machine, struct moment now, json_t *request,
                          struct failure *failure);
json_t *machine_ask_user(struct machine *machine, struct moment now, json_t *request,
                         struct failure *failure);
json_t *machine_answer(struct machine *machine, struct moment now, json_t *request, struct failure *failure);

bool machine_knows_id(const struct machine *machine, const char *id);
bool machine_needs_approval(const struct machine *machine, const json_t *request);

/* A request other than an execution, for a person to approve. All is borrowed. */
struct approval {
    json_t *request;
    const char *headline;
    json_t *details;     /* A list of {title, text}, or NULL. */
    bool starts_process; /* So a withheld setup is approved along with it. */
    double timeout_s;
    int64_t number;
};

/* EFFECT_DECISION follows unless this fails. */
int machine_ask_approval(struct machine *machine, struct moment now, const struct approval *approval,
                         struct failure *failure);
/*
 * `setup` is {by, caller, options}: options of the session that nobody has approved, and who chose them.
 * Whatever would run with them asks first, and shows them. After a yes, the withheld setup is NULL again.
 */
void machine_withhold_setup(struct machine *machine, json_t *setup);
json_t *machine_withheld_setup(const struct machine *machine);
/* Packages that nobody has approved yet: the next execution asks for them along with its code. */
void machine_defer_dependencies(struct machine *machine, json_t *dependencies);
bool machine_has_deferred_dependencies(const struct machine *machine);

/* Jobs, which `exec` starts. Those that take `fields`, the members of their event, free them. */
/* For an id that the machine knows: the fields of `ok`, or NULL and a failure. */
json_t *machine_repeat_job(const struct machine *machine, const json_t *request, struct failure *failure);
/* Sets `*timeout_s`, to 0 for no limit. */
int machine_job_timeout(const struct machine *machine, const json_t *request, double *timeout_s,
                        struct failure *failure);
/* Returns the seq of its event. */
int64_t machine_job_started(struct machine *machine, struct moment now, const json_t *request,
                            json_t *fields);
void machine_job_ended(struct machine *machine, struct moment now, json_t *fields);
bool machine_knows_job(const struct machine *machine, const char *id);

/* Whether a secret prompt was answered here, or before the fork or checkpoint that this began with. */
bool machine_knows_secret(const struct machine *machine);
void machine_note_secret(struct machine *machine);
/* After machine_remember: ends the jobs that an earlier worker did not live to end. */
void machine_end_lost_jobs(struct machine *machine, struct moment now);

/* The log. Output is too large to pass through here, so its writer only takes a number. */
void machine_emit(struct machine *machine, struct moment now, enum event_type type, json_t *fields);
/* After a time in which others wrote to the log: its last event is now `seq`. */
void machine_continue_log(struct machine *machine, int64_t seq);
int64_t machine_last_seq(const struct machine *machine);
int64_t machine_take_seq(struct machine *machine);
void machine_stored(struct machine *machine, struct moment now, int64_t seq);

/* Cells start only while the kernel is available: not at first, nor after a death without a rollback. */
void machine_set_available(struct machine *machine, struct moment now, bool available);
void machine_installed(struct machine *machine, struct moment now, const struct failure *failure);
/* In place of carrying out EFFECT_RUN. */
void machine_cell_refused(struct machine *machine, struct moment now, const struct failure *limit);
/* `prompt` has the fields of an `ask_user` request, or a tool's `name` and `arguments`; and `thread`, if not
 * the main one asks. */
void machine_kernel_asked(struct machine *machine, struct moment now, int64_t token, json_t *prompt);
void machine_kernel_withdrew(struct machine *machine, struct moment now, int64_t token);
void machine_interrupt_taken(struct machine *machine);
/* `status` is ok, error or interrupted, and static. `extra`, members for `done`, is borrowed or NULL. */
void machine_cell_ended(struct machine *machine, struct moment now, const char *status, json_t *extra);

struct kernel_death {
    const char *cause;
    const char *trace;
    const struct failure *limit; /* The limit that it was killed for, or NULL. */
    bool rolled_back;
    json_t *undone;  /* The executions that had ended and that a rollback undid, or NULL. */
    bool rebuilding; /* The rollback goes through a checkpoint, and no cell can run yet. */
};

void machine_kernel_died(struct machine *machine, struct moment now, const struct kernel_death *death);

struct measurement {
    int64_t cpu_ms;
    double memory_mb;
    json_t *files;               /* Borrowed, or NULL. */
    bool files_truncated;        /* Others may have changed too. */
    const struct failure *limit; /* A limit that the cell has passed, or NULL. */
};

void machine_measured(struct machine *machine, struct moment now, const struct measurement *measurement);

/* Cancels what waits and interrupts what runs, as a timeout does. `reason` ends up in their `done`. */
void machine_wind_down(struct machine *machine, struct moment now, const char *reason);
/* The kernel is gone for good: ends every execution at once, and every prompt that no request made. */
void machine_abort(struct machine *machine, struct moment now, const char *reason);
void machine_cancel_prompts(struct machine *machine, struct moment now);
/* Interrupts that token's executions, and withdraws its requests that wait for approval. */
void machine_stop_work_of(struct machine *machine, struct moment now, const char *token_id);
void machine_set_count(struct machine *machine, int64_t count);

enum notice_topic {
    NOTICE_OF_KERNEL, /* Variables, threads or processes. A restart makes it pointless. */
    NOTICE_OF_FILES,
};

/* Adds a line for the next cell's stderr to begin with, unless the same one is waiting. A long one is cut. */
void machine_add_notice(struct machine *machine, enum notice_topic topic, const char *text);
void machine_drop_kernel_notices(struct machine *machine);
/* Those that are waiting, for the session's next worker: a new array, or NULL for none. */
json_t *machine_export_notices(const struct machine *machine);
void machine_import_notices(struct machine *machine, json_t *notices);

/* The execution that has started and is not done, or NULL. */
const char *machine_running(const struct machine *machine);
/* That of its `queued` event. One must be running. */
int64_t machine_running_seq(const struct machine *machine);
const json_t *machine_running_request(const struct machine *machine);
size_t machine_open_executions(const struct machine *machine);
size_t machine_open_prompts(const struct machine *machine);
int64_t machine_count(const struct machine *machine);

/* For a session that moves: the ids that took effect, in the bus's form, and requests' prompts. */
void machine_remember(struct machine *machine, const json_t *remembered);
json_t *machine_export_prompts(const struct machine *machine);
void machine_import_prompts(struct machine *machine, struct moment now, const json_t *events);

#endif
