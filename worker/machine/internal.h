/* What the machine's own files share. */
#ifndef KERNELGATE_MACHINE_INTERNAL_H
#define KERNELGATE_MACHINE_INTERNAL_H

#include "worker/machine/ledger.h"
#include "worker/machine/machine.h"
#include "worker/machine/timeout.h"

enum phase {
    PHASE_WAITING,
    PHASE_APPROVING,
    PHASE_INSTALLING, /* From here on it has started. */
    PHASE_RUNNING,
    PHASE_MEASURING,
};

struct execution {
    TAILQ_ENTRY(execution) order;
    json_t *request;
    json_t *dependencies; /* Or NULL. */
    struct ledger_entry *entry;
    enum phase phase;
    size_t bytes;
    bool approved;
    double timeout_s;
};

/* The first execution in the queue, from its start until its `done`. */
struct cell {
    int64_t started_ms, ended_ms;
    struct timeout timeout;

    bool interrupted, interrupt_taken, grace_over, killing;
    bool must_end; /* It is killed after the grace, even if it took the signal. */
    int64_t grace_ends_ms;

    const char *status; /* Once something has decided it. */
    const char *variables;
    bool inexact; /* They were rolled back through a checkpoint. */
    json_t *undone, *extra, *error;
};

enum asker {
    ASKER_REQUEST,
    ASKER_KERNEL,
    ASKER_EXECUTION, /* For its own approval. */
    ASKER_CALL,      /* For the approval of another request. */
};

struct prompt {
    TAILQ_ENTRY(prompt) order;
    json_t *event;
    size_t bytes; /* Of `event`, roughly. */
    enum asker asker;
    int64_t token;
    json_t *submission;         /* The request that awaits approval, or NULL. */
    json_t *setup;              /* The withheld setup that it shows too, or NULL. */
    struct ledger_entry *entry; /* For ASKER_REQUEST. */
    int64_t expires_ms;
    bool of_cell;     /* It ends with the first execution. */
    bool stops_clock; /* That cell's timeout waits for it. */
    bool by_thread;
};

struct pending_effect {
    STAILQ_ENTRY(pending_effect) order;
    struct effect effect;
};

struct machine {
    struct machine_config config;
    json_t *session;
    char prompt_prefix[16];
    int64_t seq, stored_seq, count;
    bool available, knows_secret;
    struct ledger ledger;
    TAILQ_HEAD(, execution) queue;
    size_t queue_length, queue_bytes;
    struct cell cell;
    TAILQ_HEAD(, prompt) prompts;
    size_t prompt_count;
    json_t *deferred_dependencies;
    json_t *setup; /* See machine_withhold_setup. */
    json_t *notices;
    bool notices_shown; /* To a cell that did not use them up. */
    STAILQ_HEAD(, pending_effect) effects;
};

/* machine.c. The pointers are good until the effect is taken. */
struct effect *effect_add(struct machine *machine, enum effect_type type);
struct effect *event_add(struct machine *machine, struct moment now, enum event_type type, json_t *fields);

/* queue.c */
void queue_advance(struct machine *machine, struct moment now);
/* Refuses a `timeout_s` above the operator's ceiling. */
int machine_check_timeout(const struct machine *machine, const json_t *request, struct failure *failure);
/* Ends any execution. Takes `details`, the members of `done` that differ from those of one that never ran. */
void queue_finish(struct machine *machine, struct moment now, struct execution *execution, const char *status,
                  json_t *details);
void queue_cancel_waiting(struct machine *machine, struct moment now, const char *reason);
void queue_decided(struct machine *machine, struct moment now, bool approved);
void execution_free(struct execution *execution);

/* cell.c */
struct execution *cell_execution(const struct machine *machine);
void cell_start(struct machine *machine, struct moment now);
bool cell_in_phase(const struct machine *machine, enum phase phase);
/* Writes to the cell's stderr. */
void cell_say(struct machine *machine, struct moment now, const char *text);
/* For a cell that Python could not end with a traceback of its own. `trace` may be NULL. */
void cell_raise_error(struct machine *machine, struct moment now, const char *name, const char *message,
                      const char *trace);
/* Sets `done.error`. The first explanation stands, since later ones are its consequences. */
void cell_explain(struct cell *cell, const struct failure *failure);
/* It runs no more, and is to be measured. A status that is already decided stands. */
void cell_conclude(struct machine *machine, struct moment now, const char *status);
void cell_clear(struct cell *cell);

/* notices.c */
void notices_tell(struct machine *machine, struct moment now, const json_t *request);

/* stopping.c */
void cell_interrupt(struct machine *machine, struct moment now);
int64_t cell_deadline(const struct machine *machine);
void cell_tick(struct machine *machine, struct moment now, bool standby_is_current);

/* approval.c. `setup` may be NULL. */
json_t *approval_question_for_execution(const struct execution *execution, const json_t *setup);
json_t *approval_question_for_call(const struct approval *approval, const json_t *setup);
int approval_check_approver(const struct machine *machine, const struct prompt *prompt, const json_t *answer,
                            struct failure *failure);

/* prompts.c */
void prompts_ask_for_execution(struct machine *machine, struct moment now, struct execution *execution);
void prompts_cancel_of_cell(struct machine *machine, struct moment now);
void prompts_cancel_of_asker(struct machine *machine, struct moment now, enum asker asker);
void prompts_cancel_calls_of(struct machine *machine, struct moment now, const char *token_id);
int64_t prompts_deadline(const struct machine *machine);
void prompts_tick(struct machine *machine, struct moment now);
void prompt_free(struct prompt *prompt);

#endif
