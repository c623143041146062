/* What the runner's own files share. */
#ifndef WORKER_PROGRAMS_INTERNAL_H
#define WORKER_PROGRAMS_INTERNAL_H

#include <sys/queue.h>

#include "worker/kernel/native/program_task.h"
#include "worker/launcher/program_template.h"
#include "worker/launcher/thread_pool.h"
#include "worker/programs/run_clock.h"
#include "worker/programs/runner.h"
#include "worker/sandbox/affinity.h"

enum {
    MB = 1000000
};

struct runner {
    uv_loop_t *loop;
    const struct settings *settings;
    struct launcher *launcher; /* NULL once it has been stopped. */
    void (*core_freed)(void *context);
    void *context;
    LIST_HEAD(, slot) slots;
    int cpu_count;
    unsigned slots_started;
    int busy;          /* Slots that have a run. */
    int64_t oom_kills; /* As host_oom_kills last gave it. */
    uint64_t oom_kills_due_ms;
    /* Apart, so that a look at memory never waits behind slow walks through folders. */
    struct thread_pool *process_threads, *disk_threads;
};

/* A warm template, which runs one program at a time. */
struct slot {
    struct runner *runner;
    LIST_ENTRY(slot) link;
    char *environment;
    bool has_numpy;
    struct program_template template;
    pid_t pid;     /* The template's; 0 until it is warm. */
    bool retiring; /* It takes no more runs. */
    int runs_left;
    unsigned number; /* Chooses the CPU that a crowd of threads is kept to. */
    struct run *run;
    uv_timer_t timer; /* Its run's, while it has one; otherwise it counts the time that it is idle. */
    struct pool_job removal;
};

enum limit {
    LIMIT_NONE,
    LIMIT_TIME,
    LIMIT_MEMORY,
    LIMIT_PROCESSES,
    LIMIT_OUTPUT,
    LIMIT_DISK
};

struct limits {
    int64_t timeout_ms; /* 0 for none. */
    int64_t memory_bytes, disk_bytes, output_bytes, processes;
};

/* What a run holds at one moment. */
struct holdings {
    int64_t memory_bytes, disk_bytes, processes;
};

struct output_pipe {
    uv_poll_t poll;
    int fd;
    struct buffer bytes;
};

struct run {
    struct slot *slot;
    enum {
        RUN_AWAITS_TEMPLATE,
        RUN_RUNNING,
        RUN_STOPPING,
        RUN_OVER /* Its processes are gone. */
    } stage;
    run_callback *done; /* NULL once it has been cancelled. */
    void *context;
    struct limits limits;
    json_t *request; /* Only while it is packed on another thread, which owns the next three meanwhile. */
    json_t *file_names, *fetch; /* For messages, and for the result. */
    int fds[RUN_DESCRIPTORS];   /* Until the template has them; RUN_FETCHED until the end. */
    struct output_pipe pipes[2];
    int open_polls;

    size_t index;
    struct failure packing_failure;
    uint64_t started_ms, ended_ms, disk_due_ms;
    struct run_clock clock;
    bool measuring_memory, measuring_disk;
    int64_t peak_memory_bytes;
    struct holdings holdings; /* At the last looks. */
    struct affinity affinity; /* A look at its processes owns this meanwhile. */
    enum limit passed;        /* The first. */
    struct failure *failure;
    int status;
    int64_t oom_kills_before;
    int64_t cpu_ms;
    struct pool_job job; /* Packs a large task, and later clears the run's folders. */
    int64_t cleared_bytes;
    bool crowded_disk; /* As its folders were cleared. */
};

/* runner.c. For when a slot has been freed. */
void runner_free_if_done(struct runner *runner);

/* slot.c. An idle slot of that kind, or else a new one; NULL with `failure`. */
struct slot *slot_find(struct runner *runner, const char *environment, bool has_numpy,
                       struct failure *failure);
void slot_take(struct slot *slot, struct run *run);
void slot_release(struct slot *slot);
/* Its template exits once it has killed what it runs. */
void slot_retire(struct slot *slot);
void slot_kill(struct slot *slot);

/* run.c */
void run_on_template_warm(struct run *run);
void run_on_report(struct run *run, const char *text);
void run_on_template_lost(struct run *run, const char *reason);
/* Notes the limit unless it has an earlier one, and kills the run. LIMIT_NONE does nothing. */
void run_pass_limit(struct run *run, enum limit limit);
/* The same, for what is not the program's doing. */
void run_give_up(struct run *run, const struct failure *failure);
void run_finish_if_over(struct run *run);

/* watch.c */
void watch_start(struct run *run);
/* Adds to its peak, and gives the limit that this passes. */
enum limit watch_note(struct run *run, struct holdings holdings);

/* shortage.c. These two read files, so they are for other threads. */
bool shortage_of_memory(const struct settings *settings);
/* Whether a run that holds `bytes` in `folder`, which may be NULL, leaves too little of the disk for others.
 */
bool shortage_of_disk(const char *folder, int64_t bytes);
/* Whether it holds enough of the host's memory to be worth ending, and no other run holds more. */
bool shortage_would_end(const struct run *run);
/* With an error, unless it has passed a limit of its own. */
void shortage_end(struct run *run, const char *resource);
/* Bracket a run. If it failed, and Linux has killed for lack of memory meanwhile, it ends with an error. */
void shortage_note_start(struct run *run);
void shortage_check_end(struct run *run);

/* task.c. Opens the run's RUN_INPUT, RUN_TASK and RUN_FETCHED. */
int task_pack(struct run *run, const json_t *request, size_t index, struct failure *failure);
/* Whether packing it would hold the loop up. */
bool task_is_large(const json_t *request, size_t index);
bool task_wants_numpy(const json_t *request);
/* The result's `files`, or NULL with `failure`. */
json_t *task_unpack_fetched(const struct run *run, struct failure *failure);

/* result.c. NULL with `failure`. */
json_t *result_make(const struct run *run, struct failure *failure);

#endif
