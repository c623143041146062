/* What the launcher's own files and the package installer share. */
#ifndef WORKER_LAUNCHER_INTERNAL_H
#define WORKER_LAUNCHER_INTERNAL_H

#include <sys/queue.h>

#include "kernelgate/buffer.h"
#include "kernelgate/requests.h"
#include "worker/launcher/cpu_shares.h"
#include "worker/launcher/launcher.h"
#include "worker/sandbox/affinity.h"
#include "worker/sandbox/census.h"
#include "worker/sandbox/proc.h"
#include "worker/sandbox/reports.h"
#include "worker/sandbox/spawn.h"
#include "worker/sandbox/tier.h"
#include "worker/sandbox/walls.h"
#include "worker/volume/tree.h"

enum {
    MB = 1000000,
    SANDBOX_ID_SIZE = 17,
    STANDBY_OOM_SCORE = 1000
};

/* A program that reports on a packet socket and ends when that is hung up. */
struct helper {
    pid_t pid;
    struct reports *reports; /* NULL unless it runs. */
    struct buffer said;      /* The end of what it wrote that was no report: the reason, if it fails. */
};

/* A file without a name that holds a part of the disk; see disk_reserve.c. */
struct disk_reserve {
    int fd;
    int64_t bytes, wanted_bytes;
    enum {
        RESERVE_WATCHING,
        RESERVE_MEASURING,
        RESERVE_STOPPING,
        RESERVE_RESIZING /* In libuv's pool. */
    } stage;
    uint64_t full_at_ms, next_look_ms;
    bool in_shortage; /* From when the disk is full until the whole reserve can be held again. */
    uv_work_t work;
};

struct launcher {
    uv_loop_t *loop;
    const struct settings *settings;
    enum tier tier;
    char *bwrap;
    char *state_dir, *root, *runtime;
    char *sandboxes; /* ID/ in it is a sandbox's own folder, or holds a volume's home folder. */
    char *installed; /* ID/ in it is a volume's packages. */
    char python_version[32];
    json_t *shared_paths;         /* NULL until the template has first been warm. */
    cpu_set_t cpus;               /* The worker's own. */
    struct cpu_range shared_cpus; /* As many of them as its quota is worth. */
    int kernel_oom_score;
    struct disk_reserve reserve;

    void (*ready)(void *context, const struct failure *failure); /* NULL once called. */
    void *ready_context;
    bool stopping;
    int references; /* Sandboxes, timers, the template and the owner. */
    int sandbox_count;

    struct helper template;
    bool template_warm;
    int template_failures; /* In a row. */
    int forks_in_flight;
    TAILQ_HEAD(, process) fork_queue;
    uv_timer_t template_timer;

    TAILQ_HEAD(, sandbox) spares;
    int spare_count;
    uv_timer_t spare_timer;

    TAILQ_HEAD(, sandbox) watched;
    LIST_HEAD(, sandbox) lively; /* Those of `watched` that are looked at on every tick. */
    uv_timer_t watch_timer;
    uint64_t next_sweep_ms;
    int memory_surveys, disk_surveys; /* In libuv's pool now. */
};

enum {
    WATCH_MAX_CLOCKS = 64
};

/* What a walk through a sandbox's folders found. */
struct folders_size {
    int64_t bytes;
    int64_t free_bytes; /* On their file system, just before. */
    bool slow;
};

/* What a sandbox takes of the worker's disk. */
struct disk_use {
    int64_t bytes;
    int64_t taken_bytes; /* Since it began to grow, or was last stopped. */
    uint64_t measured_at_ms, grew_at_ms;
    int stops; /* For filling the disk, since that last had room. */
};

/* A sandbox's part of the CPUs; see cpu_sharing.c. */
struct cpu_share {
    int runnable;    /* Its threads that were ready to run, at the last survey. */
    double threads;  /* The recent average of that. */
    bool began_cell; /* Since the last review. */
    bool confined;
    cpu_set_t allowed;
    int restores_left, escape_rounds;
    bool moving; /* Meanwhile libuv's pool owns the next two, and the rest stays as it is. */
    struct affinity affinity;
    int escaped;
};

/* The watchdog's notes on one sandbox. */
struct watch {
    TAILQ_ENTRY(sandbox) link;
    LIST_ENTRY(sandbox) lively_link;
    bool enrolled, lively;
    bool surveying_memory, memory_stale, memory_suspect;
    bool surveying_disk, disk_stale, disk_settling;
    bool purging;
    unsigned purges; /* Counts their beginnings and ends. */
    uint64_t memory_due_ms, disk_due_ms;
    /* While these processes use no processor time, nothing in the sandbox can have changed. -1: not known. */
    int clock_count;
    pid_t clock_pids[WATCH_MAX_CLOCKS];
    int64_t clock_sum_ns;
    struct folders_size folders;
    struct disk_use disk_use;
    int64_t disk_bytes, disk_excused_bytes;
    int disk_strikes, disk_overruns; /* Both since it was last within the limit. */
    int64_t processes;               /* As last surveyed. */
    pid_t standby_pid;               /* As last surveyed. */
    int64_t standby_bytes;
    void (*checked)(void *context, const struct failure *passed);
    void *checked_context;
    bool check_must_walk;
    struct failure *held_verdict; /* The answer to a check, while its purge runs. */
};

struct sandbox {
    struct launcher *launcher;
    int references; /* The owner, processes, helpers and surveys. */
    bool destroyed, is_spare;
    TAILQ_ENTRY(sandbox) spare_link;

    char id[SANDBOX_ID_SIZE];
    char user[ID_SIZE];
    struct volume *volume; /* Held. */
    struct volume *target; /* Held. For an installer, the volume whose packages it writes; otherwise NULL. */
    char *folder, *tmp, *cwd;
    json_t *env;
    int64_t memory_mb, disk_mb, processes;
    bool network;

    struct walls walls;
    struct helper holder, connector; /* bubblewrap, and pasta's keeper. */
    pid_t first_pid;                 /* Process 1 inside. */
    bool built;
    struct failure *broken; /* Why the walls could not be built. */

    LIST_HEAD(, process) all_processes;
    struct process *kernel;  /* The one that is in use. */
    struct process *waiting; /* A spare's kernel, which has no task yet. */
    struct watch watch;
    struct cpu_share cpu;
    uv_work_t removal;
};

struct process {
    struct sandbox *sandbox;
    LIST_ENTRY(process) link;
    TAILQ_ENTRY(process) queue_link;
    enum {
        PROCESS_NEEDS_WALLS,
        PROCESS_QUEUED,
        PROCESS_FORKING,
        PROCESS_KEPT,
        PROCESS_OVER
    } stage;
    bool owned, running, exit_told, in_cell;
    process_exit_callback *exited;
    void *context;

    struct reports *reports;
    int far_reports, far_control, far_output, far_errors; /* Held until the template has them. */
    struct process_pipes pipes;                           /* Held until the owner has them. */

    pid_t keeper_pid, pid, inner_pid, inner_standby_pid;
    int pidfd, early_signal;
    struct failure *failure; /* Why it never started, or why the watchdog is killing it. */
    uv_timer_t kill_timer;
    struct proc_mark cell_start;
    struct process_usage usage;
    uint64_t cpu_due_ms;
    int64_t cpu_read_at_ns; /* Its own processor time when `usage.cpu_ms` was read. */
    int memory_fd;          /* For proc_read_own_bytes, or -1. */
};

/* launcher.c */
void launcher_release(struct launcher *launcher);
void launcher_on_template_warm(struct launcher *launcher, const json_t *description);
void launcher_on_spare_started(struct launcher *launcher);
void launcher_on_spare_lost(struct sandbox *spare, const struct failure *failure);
/* Tells the owner that the launcher cannot start. False if it already has. */
bool launcher_fail_to_start(struct launcher *launcher, const struct failure *failure);
/* The oldest spare, or NULL. */
struct sandbox *launcher_take_spare(struct launcher *launcher);

/* runtime.c: clears what an earlier run left, and unpacks the embedded files. It blocks. */
int runtime_prepare(const struct launcher *launcher, struct failure *failure);

/* helper.c. False with errno if it has no socket. If it cannot be run, `ended` follows; `said` has why. */
bool helper_start(struct helper *helper, uv_loop_t *loop, const struct report_events *events, void *context,
                  const json_t *argv, const json_t *env, const char *folder, const struct walls *mounts);
void helper_note(struct helper *helper, const char *text);
/* For `ended`: collects the process, and gives the last thing that it said, to free(). */
char *helper_finish(struct helper *helper, uv_loop_t *loop);

/* template.c */
void template_start(struct launcher *launcher);
void template_stop(struct launcher *launcher);
/* Hands queued processes to the template, a few at a time. */
void template_feed(struct launcher *launcher);

/* sandbox.c. A new one has its folders; grant it more, then build it. */
struct sandbox *sandbox_new(struct launcher *launcher, const struct sandbox_options *options,
                            struct failure *failure);
void sandbox_release(struct sandbox *sandbox);

/* building.c */
void sandbox_build(struct sandbox *sandbox);
/* Walls that failed or were killed get another try with each new process. */
void sandbox_rebuild_if_broken(struct sandbox *sandbox);
/* Ends its processes, whose exits give `failure` (which may be NULL), and its helpers. */
void sandbox_take_down(struct sandbox *sandbox, const struct failure *failure);

/* task.c: what a process is told to do; see template_tasks.py. */
json_t *task_new(const struct sandbox *sandbox, const char *kind);
json_t *task_for_kernel(const struct sandbox *sandbox);
json_t *task_for_command(const struct sandbox *sandbox, const struct command_options *options);
int task_check_env(json_t *env, struct failure *failure);
/* How the fork gets into the sandbox; see template.py. */
json_t *task_entry_plan(const struct sandbox *sandbox);

/* process.c */
enum process_input {
    INPUT_NONE,
    INPUT_PIPE,
    INPUT_SOCKET
};
struct process *process_new(struct sandbox *sandbox, enum process_input input, struct failure *failure);
/* Takes `task`. On failure it closes the process and returns NULL. */
struct process *process_assign(struct process *process, json_t *task, struct process_pipes *pipes,
                               process_exit_callback *exited, void *context, struct failure *failure);
void process_on_walls_built(struct process *process);
/* The template has its descriptors now. */
void process_on_sent(struct process *process);
/* Kills it and all that it started. Its exit gives `failure`, if that is not NULL. */
void process_end(struct process *process, const struct failure *failure);
void process_blame(struct process *process, const struct failure *failure);
/* From now on it stands for that child of its keeper. False with errno if that is gone. */
bool process_adopt(struct process *process, pid_t pid, pid_t inner_pid);
/* It is being killed: see to it that its exit is reported, whatever has been done to its keeper. */
void process_expect_death(struct process *process);

/* family.c */
/* False if there was none. */
bool process_drop_standby(struct process *kernel);
/* Of a running process, as proc_own_bytes gives it. */
int64_t process_own_bytes(struct process *process);

/* cpu_sharing.c */
void cpu_sharing_start(struct launcher *launcher);
void cpu_sharing_review(struct launcher *launcher);
/* A process that has just started joins its sandbox's share. */
void cpu_sharing_admit(const struct process *process);

/* disk_reserve.c */
struct survey;
int disk_reserve_start(struct launcher *launcher, struct failure *failure);
void disk_reserve_tend(struct launcher *launcher);
void disk_reserve_note(const struct survey *survey);
int sandbox_check_room_to_install(const struct sandbox *sandbox, struct failure *failure);

/* watchdog.c */
void watchdog_enroll(struct sandbox *sandbox);
void watchdog_withdraw(struct sandbox *sandbox);
/* Something is about to run in it. */
void watchdog_wake(struct sandbox *sandbox);

#endif
