/* What the launcher's own files share. */
#ifndef WORKER_LAUNCHER_INTERNAL_H
#define WORKER_LAUNCHER_INTERNAL_H

#include <sys/queue.h>

#include "kernelgate/requests.h"
#include "worker/launcher/cpu_shares.h"
#include "worker/launcher/disk_limit.h"
#include "worker/launcher/environment.h"
#include "worker/launcher/nesting.h"
#include "worker/launcher/points.h"
#include "worker/launcher/thread_pool.h"
#include "worker/launcher/tier.h"
#include "worker/launcher/usage.h"
#include "worker/sandbox/affinity.h"
#include "worker/sandbox/confinement.h"
#include "worker/sandbox/proc.h"
#include "worker/sandbox/process_tree.h"
#include "worker/sandbox/spawn.h"
#include "worker/sandbox/tier_choice.h"
#include "worker/volume/tree.h"

enum {
    MB = 1000000,
    SANDBOX_ID_SIZE = 17,
    STANDBY_OOM_SCORE = 1000,
    PROCESS_SLACK = 32, /* Linux's own stop lies past the limit, so that the watchdog can name the limit. */
};

/* A file without a name that holds a part of the disk; see disk_reserve.c. */
struct disk_reserve {
    int fd;
    int64_t bytes, wanted_bytes;
    enum {
        RESERVE_WATCHING,
        RESERVE_MEASURING,
        RESERVE_STOPPING,
        RESERVE_RESIZING /* On one of the watchdog's threads. */
    } stage;
    uint64_t full_at_ms, next_look_ms;
    bool in_shortage; /* From when the disk is full until the whole reserve can be held again. */
    struct pool_job job;
};

struct launcher {
    uv_loop_t *loop;
    const struct settings *settings;
    const struct tier *tier;
    char *tier_program;   /* The path of the program that builds sandboxes, if the tier has one. */
    json_t *secret_files; /* Paths that no session may read. */
    char *state_dir, *root, *runtime;
    char *sandboxes; /* ID/ in it is a sandbox's own folder. */
    char *volumes;   /* ID/ in it holds a volume's home folder. */
    char *installed; /* ID/ in it is a volume's packages. */
    char *shelf, *keeper;
    struct volume_roots volume_roots; /* Those four. */
    TAILQ_HEAD(, environment) environments;
    cpu_set_t cpus;               /* The worker's own. */
    struct cpu_range shared_cpus; /* As many of them as its quota is worth. */
    int kernel_oom_score;
    struct disk_reserve reserve;

    bool stopping;
    int references; /* The owner, sandboxes, timers, templates and background jobs. */
    int sandbox_count;

    TAILQ_HEAD(, sandbox) watched;
    LIST_HEAD(, sandbox) active; /* Those of `watched` that are looked at on every tick. */
    uv_timer_t watchdog_timer;
    uint64_t next_sweep_ms;
    int memory_inspections, disk_inspections; /* Routine ones that are under way. */
    /* Apart, so that a kill or a look at memory never waits behind slow walks through folders. */
    struct thread_pool *process_threads, *disk_threads;
};

enum {
    WATCHDOG_MAX_CLOCKS = 64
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
    int runnable;    /* Its threads that were ready to run, at the last inspection. */
    double threads;  /* The recent average of that. */
    bool began_cell; /* Since the last review. */
    bool pinned;     /* Kept to `allowed`. */
    cpu_set_t allowed;
    int restores_left, escape_rounds;
    bool moving; /* Meanwhile a watchdog thread owns the next two, and the rest stays as it is. */
    struct affinity affinity;
    int escaped;
};

/* A workspace, as one of its sandboxes last measured it. */
struct workspace_use {
    bool measured, slow;
    int64_t bytes, first_bytes;
    int64_t written_bytes; /* By the sandbox's processes until then, to anywhere. */
};

/* The watchdog's state for one sandbox. */
struct watchdog_state {
    TAILQ_ENTRY(sandbox) link;
    LIST_ENTRY(sandbox) active_link;
    bool enrolled, active;
    bool measuring_memory, measuring_disk;
    bool memory_stale, disk_stale; /* It may have changed since its last measurement began. */
    uint64_t memory_due_ms, disk_due_ms;
    bool memory_suspect; /* It was over the memory or process limit once; a second measurement decides. */
    bool purging;
    int64_t excused; /* Processes that a purge killed, which stay listed until the kernel waits for them. */
    struct failure idle_purge; /* See sandbox_take_idle_purge. */
    unsigned purges; /* Goes up as a purge begins and as it ends, which shows what was measured too early. */
    /* While these processes use no processor time, nothing in the sandbox can have changed. -1: not known. */
    int clock_count;
    pid_t *clock_pids; /* At most WATCHDOG_MAX_CLOCKS, besides the points. */
    int64_t clock_sum_ns;
    int keeper_clocks; /* The first of them, and their part of the sum. */
    int64_t keeper_sum_ns;
    struct disk_use disk_use;
    struct disk_limit disk_limit;
    struct workspace_use workspace;
    struct disk_limit workspace_limit;

    /* As last measured. */
    struct folders_size folders;
    int64_t disk_bytes, processes, standby_bytes;
    uint64_t points_due_ms; /* When they may next be weighed. */

    /* The sandbox_check that is under way, if `checked` is set. */
    void (*checked)(void *context, const struct failure *passed);
    void *checked_context;
    bool check_must_walk;
    struct failure *held_answer; /* Kept until a purge has ended. */
};

/* See freezer.c. While it is stopping or continuing, a watchdog thread owns the members after `context`. */
struct freezer {
    enum {
        FREEZER_RUNNING,
        FREEZER_STOPPING,
        FREEZER_STOPPED,
        FREEZER_CONTINUING
    } stage;
    void (*report)(void *context, bool stopped); /* Set for as long as the owner wants it frozen. */
    void *context;
    struct frozen_process *processes;
    size_t count;
    int64_t cpu_ns, late_cpu_ns; /* What they had used when they stopped, and since. */
    int64_t largest_bytes;       /* One process's memory. A sum would count what forks share many times. */
    bool escaped;
};

/* A sandbox's place among live copies; see nesting.c. */
struct nest {
    struct sandbox *original;    /* Held while this one's namespaces lie inside its own; otherwise NULL. */
    int copies;                  /* Those whose original this one is. */
    struct kernel_source source; /* Of its first kernel. */
    bool awaits_kernel;
    bool is_emptied; /* It was destroyed, and nothing is left in it but its copies. */
};

/* A sandbox's folders, as the code inside it names them. Borrowed. */
struct inner_paths {
    const char *home, *packages, *runtime, *pip, *tmp;
};

struct sandbox {
    struct launcher *launcher;
    struct environment *environment;
    int references; /* The owner, processes, helpers and inspections. */
    bool destroyed, is_spare;
    TAILQ_ENTRY(sandbox) spare_link;

    char user[ID_SIZE];
    struct volume *volume; /* Held. */
    struct volume *target; /* Held. For an installer, the volume whose packages it writes; otherwise NULL. */
    char *folder, *pip, *tmp; /* On the host. These end with the sandbox, unlike the volume. */
    int index_port;           /* The one that its pip folder names. */
    bool holds_cache;
    struct inner_paths inner;
    char *cwd;
    json_t *env;
    int64_t memory_mb, disk_mb, history, processes;
    struct quota *quota; /* Its workspace's, or NULL. Borrowed until it is destroyed. */
    int64_t quota_bytes; /* That quota's limit, for other threads; 0 without one. */
    bool network;

    struct confinement confinement;
    struct helper container; /* Keeps its namespaces alive, in a tier that has them. */
    struct helper connector; /* Connects it to the network. */
    pid_t init_pid;          /* Process 1 inside. */
    struct nest nest;
    bool built;
    void (*on_built)(void *context); /* See sandbox_watch_building. */
    void *built_context;
    struct failure *broken; /* Why it could not be built, or has ended. */

    LIST_HEAD(, process) all_processes;
    struct process *kernel;  /* The one that is in use. */
    struct process *waiting; /* A spare's kernel, which has no task yet. */
    struct watchdog_state watchdog;
    struct usage_history usage;
    struct cpu_share cpu;
    struct freezer freezer;
    uv_work_t removal;
};

enum process_stage {
    PROCESS_AWAITS_SANDBOX,
    PROCESS_QUEUED,  /* For the template. */
    PROCESS_FORKING, /* The template has the request. */
    PROCESS_KEPT,    /* Its keeper, the parent that reports its start and exit, is running. */
    PROCESS_OVER
};

struct kernel_point {
    pid_t inner_pid;
    pid_t pid;           /* 0 until an inspection has found it. */
    uint64_t dropped_ms; /* When it was given up, or 0. Until it is gone, it still counts towards no limit. */
};

struct kernel_points {
    struct kernel_point *list; /* Owned. */
    size_t count;
    pid_t inner_standby_pid; /* One of those, or 0. */
};

struct standby_copy {
    pid_t pid; /* 0 when there is none, and then `pidfd` is not open. */
    pid_t inner_pid;
    int pidfd;
    uint64_t awaited_until_ms; /* One is being forked, and has not been named yet. */
    uint64_t dying_until_ms;   /* It was killed, but on a busy host may not be gone yet. */
};

struct process {
    struct sandbox *sandbox;
    LIST_ENTRY(process) link;
    TAILQ_ENTRY(process) queue_link;
    enum process_stage stage;
    bool owned, running, exit_told, in_cell;
    bool is_from_point; /* And so not from the template. */
    process_exit_callback *exited;
    void *context;

    struct reports *reports;
    int far_reports, far_control, far_output, far_errors; /* Held until the template has them. */
    struct process_pipes pipes;                           /* Held until the owner has them. */

    pid_t keeper_pid, pid, inner_pid;
    struct kernel_points points;
    point_trouble_callback *on_point_trouble;
    struct standby_copy copy;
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
void launcher_hold(struct launcher *launcher);
void launcher_release(struct launcher *launcher);
/* Once it is stopping and has no sandbox left, this ends the templates. */
void launcher_end_templates_if_done(struct launcher *launcher);

/* runtime.c; both block. The first clears what an earlier run left, and unpacks the embedded files. */
int runtime_prepare(struct launcher *launcher, struct failure *failure);
/* Writes that tier's seccomp programs. False with errno. */
bool runtime_put_filters(const struct launcher *launcher, enum tier_kind kind);

/* sandbox.c. A new one has its folders; grant it more, then have the tier build it. */
struct sandbox *sandbox_new(struct environment *environment, const struct sandbox_options *options,
                            struct failure *failure);
void sandbox_hold(struct sandbox *sandbox);
void sandbox_release(struct sandbox *sandbox);
/* Whether a `cwd` (or NULL) lies in the home folder or /tmp, which every sandbox has. */
bool cwd_is_in_own_folders(const char *cwd);

/* building.c */
void sandbox_on_built(struct sandbox *sandbox);
/* `part` names what failed, for the user: "sandbox" or "network". */
void sandbox_on_broken(struct sandbox *sandbox, const char *part, const char *reason);
/* A sandbox that failed or was killed gets another try with each new process. */
void sandbox_rebuild_if_broken(struct sandbox *sandbox);
/* Ends its processes, whose exits give `failure` (which may be NULL), and its helpers. */
void sandbox_take_down(struct sandbox *sandbox, const struct failure *failure);

/* pip_folder.c */
bool launcher_runs_real_pip(const struct launcher *launcher);
bool pip_folder_make(struct sandbox *sandbox);

/* task.c: what a process is told to do; see tasks.py. */
json_t *task_new(const struct sandbox *sandbox, const char *kind);
json_t *task_for_kernel(const struct sandbox *sandbox);
json_t *task_for_command(const struct sandbox *sandbox, const struct command_options *options);
/* The variables that every process starts with. */
json_t *task_basic_env(const struct environment *environment, const char *home, const char *tmp);
/* Linux's own limits. A process may raise its bound on a file's size by `spare_bytes`. */
json_t *task_limits(const struct launcher *launcher, int64_t processes, int64_t file_bytes,
                    int64_t spare_bytes);
int task_check_env(json_t *env, struct failure *failure);
/* How the fork gets into the sandbox; see template.py. */
json_t *task_entry_plan(const struct sandbox *sandbox);

/* process.c */
enum process_input {
    INPUT_NONE,
    INPUT_PIPE,
    INPUT_SOCKET,
    INPUT_TERMINAL /* Which takes its output and errors too. */
};
struct process *process_new(struct sandbox *sandbox, enum process_input input, struct failure *failure);
/* Takes `task`. On failure it closes the process and returns NULL. */
struct process *process_assign(struct process *process, json_t *task, struct process_pipes *pipes,
                               process_exit_callback *exited, void *context, struct failure *failure);
void process_on_sandbox_built(struct process *process);
/* The template has its descriptors now. */
void process_on_sent(struct process *process);
/* Kills it and all that it started. Its exit gives `failure`, if that is not NULL. */
void process_end(struct process *process, const struct failure *failure);
/* Its exit will give `failure`, unless that is NULL or it has an earlier one. */
void process_note_failure(struct process *process, const struct failure *failure);
/* From now on it stands for that child of its keeper. False with errno if that is gone. */
bool process_adopt(struct process *process, pid_t pid, pid_t inner_pid);
/* It is being killed: see to it that its exit is reported, whatever has been done to its keeper. */
void process_expect_death(struct process *process);

/* terminal.c. Opens the ends of a new process for INPUT_TERMINAL. False with errno. */
bool terminal_open_ends(struct process *process);

/* copy.c */
struct inspection;
void copy_plan_inspection(const struct process *kernel, struct inspection *inspection);
/* Kills the copy if the inspection found it too large. */
void copy_enforce(const struct inspection *inspection);
/* False if no sandbox has one. */
bool copy_end_largest(struct launcher *launcher);

/* family.c */
/* The pid on the host of the process that the kernel knows by `inner_pid`, or 0. */
pid_t process_find_relative(const struct process *kernel, pid_t inner_pid);
/* Of a running process, as proc_own_bytes gives it. */
int64_t process_own_bytes(struct process *process);

/* points.c */
struct kernel_point *points_find(const struct kernel_points *points, pid_t inner_pid);
/* Those that were dropped, and are gone or have had their time. */
void points_forget_dead(struct process *kernel);
void points_copy(struct kernel_points *copy, const struct kernel_points *points);
/* If the host is short of memory, ends some points: those of histories first, and the standbys last. */
void points_relieve_host(struct launcher *launcher);

/* nesting.c */
bool launcher_allows_nesting(const struct launcher *launcher);
/* The outermost of its family, which may be itself. */
struct sandbox *nesting_root(const struct sandbox *sandbox);
void nesting_join(struct sandbox *copy, struct sandbox *original);
/* `grants` are its confinement's, and any more. False with errno. */
bool nesting_start_container(struct sandbox *copy, const json_t *grants, const struct report_events *events);
/* Its namespaces have ended. If it is built again, it stands alone. */
void nesting_leave(struct sandbox *sandbox);
/* Whether it has been destroyed, but its helpers must stay for its copies. */
bool nesting_keeps_namespaces(const struct sandbox *sandbox);
/* Such a sandbox lets go of its volume once nothing else is left of it. */
void nesting_note_release(struct sandbox *sandbox);
json_t *nesting_task(const struct sandbox *copy);
void nesting_order_kernel(struct process *kernel);
void nesting_admit_kernel(const struct process *kernel);

/* cpu_sharing.c */
void cpu_sharing_start(struct launcher *launcher);
void cpu_sharing_review(struct launcher *launcher);
/* A process that has just started joins its sandbox's share. */
void cpu_sharing_admit(const struct process *process);

/* disk_reserve.c */
int disk_reserve_open(struct launcher *launcher, struct failure *failure);
void disk_reserve_start(struct launcher *launcher);
void disk_reserve_tend(struct launcher *launcher);
void disk_reserve_note(const struct inspection *inspection);
int disk_reserve_check_install(const struct launcher *launcher, struct failure *failure);

/* freezer.c. Reports it to its owner if a frozen sandbox has run. */
void freezer_check(struct sandbox *sandbox);

/* watchdog.c */
int watchdog_start(struct launcher *launcher, struct failure *failure);
void watchdog_stop(struct launcher *launcher);
void watchdog_enroll(struct sandbox *sandbox);
void watchdog_withdraw(struct sandbox *sandbox);
/* Something is about to run in it. */
void watchdog_wake(struct sandbox *sandbox);

#endif
