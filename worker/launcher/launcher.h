/*
 * Sandboxes and the processes in them. The launcher keeps the environments, and enforces limits.
 *
 * A sandbox confines processes to a volume's files, and outlives its kernels. Nothing here blocks the loop,
 * and no callback is made from inside the call that asked for it. Any of these may be called from any
 * callback.
 */
#ifndef KERNELGATE_LAUNCHER_H
#define KERNELGATE_LAUNCHER_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <uv.h>

#include "kernelgate/failure.h"
#include "kernelgate/requests.h"
#include "kernelgate/settings.h"
#include "worker/volume/quota.h"
#include "worker/volume/volume.h"

struct launcher;
struct sandbox;
struct process;

/* `ready` is called once, when the template is warm or with the reason why it cannot be. NULL on failure. */
struct launcher *launcher_start(uv_loop_t *loop, const struct settings *settings,
                                void (*ready)(void *context, const struct failure *failure), void *context,
                                struct failure *failure);
/* Call it after destroying every sandbox. The launcher frees itself; run the loop until it returns. */
void launcher_stop(struct launcher *launcher);
/* "bubblewrap", "landlock" or "none". */
const char *launcher_tier(const struct launcher *launcher);
/* Where its volumes are. They include those that an earlier run kept for its sessions. */
const struct volume_roots *launcher_volume_roots(const struct launcher *launcher);
/* Whether its tier and the settings let a session ask for the network, and for mounts. */
bool launcher_has_network(const struct launcher *launcher);
bool launcher_has_mounts(const struct launcher *launcher);
/* The names of its environments, in a new array. */
json_t *launcher_environments(const struct launcher *launcher);
/* A new {NAME: {python: its version, such as "3.11.2", image}}, once ready. */
json_t *launcher_describe_environments(const struct launcher *launcher);

/*
 * For `doctor`; it blocks. Gives the tier that a worker would use, or NULL if it would refuse to start.
 * Unless that is "bubblewrap" and works in full, `advice` says what stands in the way and how to mend it.
 */
const char *launcher_probe(const struct settings *settings, struct failure *advice);

struct sandbox_options {
    int64_t memory_mb, disk_mb, processes;
    bool network;
    json_t *env;     /* As in `create`, or NULL. Borrowed. */
    json_t *mounts;  /* As in `create`, or NULL. Borrowed. */
    const char *cwd; /* Where kernels start, as the session sees it; made if missing. NULL for home. */
    struct volume
        *volume;      /* The files to work on, which others may be using too; NULL for new, empty ones. */
    const char *user; /* Whose share of the CPUs and the disk it uses; NULL for the worker's own. */
    struct sandbox *original; /* For a live copy, which has its options: see nesting.h. Otherwise NULL. */
    const char *environment;  /* Its name; NULL for the default one. */
    const char *workspace;    /* Without `volume`: an outside folder to be the new volume's home, or NULL. */
    struct quota *quota;      /* Set if its home is an outside folder. Borrowed until sandbox_destroy. */
    int64_t history;          /* So many points need room beyond `processes`. */
};

/*
 * The folders exist on return, so a checkpoint can be unpacked and packages installed before a kernel starts.
 * NULL if the options are not allowed; a later failure to build it shows as its processes' exit.
 */
struct sandbox *sandbox_create(struct launcher *launcher, const struct sandbox_options *options,
                               struct failure *failure);
/* Kills all that runs in it and lets go of its volume. Its processes report no more, but must be closed. */
void sandbox_destroy(struct sandbox *sandbox);

/* Hold it to keep the files beyond the sandbox. */
struct volume *sandbox_volume(const struct sandbox *sandbox);
/* The volume's home folder as the worker sees it, and as the session does. */
const char *sandbox_home(const struct sandbox *sandbox);
const char *sandbox_inner_home(const struct sandbox *sandbox);
/* Which other names its home folder has; see kernelgate/aliases.h. */
unsigned sandbox_aliases(const struct sandbox *sandbox);
/* Its /tmp as the worker sees it, or NULL while the sandbox is being built. */
const char *sandbox_tmp(const struct sandbox *sandbox);

/* Refuses while the worker's disk is short because its user kept filling it. Ask before each upload. */
int sandbox_check_disk_stops(const struct sandbox *sandbox, struct failure *failure);
/* The same, and also once the disk limit has been passed several times running. Ask before each cell. */
int sandbox_check_overruns(struct sandbox *sandbox, struct failure *failure);
/* After a deletion. If the disk limit had been passed: measures again, returns true, later calls `done`. */
bool sandbox_recount_disk(struct sandbox *sandbox, void (*done)(void *context), void *context);

/*
 * Measures now. A cell can hit the hard stop behind a limit (a failed fork or write) and raise before the
 * watchdog has looked, so call this when a cell ends in an error. `passed` names the limit and how to raise
 * it, or is NULL. One check at a time; destroying the sandbox cancels it without a call.
 */
void sandbox_check(struct sandbox *sandbox, bool wrote_files,
                   void (*done)(void *context, const struct failure *passed), void *context);

/* Whether a cell passed a limit as it ended, or may have started too many processes unseen. It is cheap. */
bool sandbox_is_suspect(const struct sandbox *sandbox);

/* Whether the kernel's main thread is in `time.sleep` or waits for a child. One read of /proc. */
bool sandbox_kernel_is_sleeping(const struct sandbox *sandbox);

struct process_exit {
    int code;   /* When `signal` is 0. */
    int signal; /* What killed it, or 0. */
    /* Set if the watchdog killed it (`too_large`, naming the limit) or it never started (`unavailable`). */
    const struct failure *failure;
};

/* The worker's ends, all non-blocking. They are the caller's to close, and usable at once. */
struct process_pipes {
    int control; /* A kernel's Unix stream socket; a command's standard input, or -1 without one. */
    int output, errors;
};

/* Called when the process has died, and again for each point that took its place. */
typedef void process_exit_callback(void *context, const struct process_exit *exit);

/* A sandbox has one kernel at a time. NULL only when the worker is out of descriptors. */
struct process *sandbox_start_kernel(struct sandbox *sandbox, struct process_pipes *pipes,
                                     process_exit_callback *exited, void *context, struct failure *failure);

struct command_options {
    json_t *argv;    /* Strings; the first is looked up in PATH. Borrowed, like the others. */
    json_t *env;     /* Added to the session's, or NULL. */
    const char *cwd; /* As the session sees it; NULL for its home. */
    bool input;      /* Without it, standard input is /dev/null. */
};

/* Runs a program beside the kernel, under the same limits. One that cannot run says why and exits 127. */
struct process *sandbox_start_command(struct sandbox *sandbox, const struct command_options *options,
                                      struct process_pipes *pipes, process_exit_callback *exited,
                                      void *context, struct failure *failure);

/* Kills the process, its points and all that they started, and frees it. There is no callback after this. */
void process_close(struct process *process);
/* Frees it like process_close, but what it started runs on until the sandbox is destroyed. */
void process_release(struct process *process);

/* Signals the process alone. A signal to one that is still starting is delivered once it has. */
void process_signal(struct process *process, int signal);

/* Bracket each cell. They are cheap, tell this cell's children from older ones, and pace the watchdog. */
void process_begin_cell(struct process *kernel);
void process_end_cell(struct process *kernel);
/* Signals the kernel and the processes that the latest cell started; never a point. */
void process_signal_cell(struct process *kernel, int signal);

struct process_usage {
    int64_t cpu_ms;       /* So far, with the children that it waited for. A standby starts again from 0. */
    int64_t memory_bytes; /* The whole sandbox's peak in this cell, as far as it was seen. */
};

/* Two small reads of /proc. After an exit, it gives the last values seen. */
struct process_usage process_usage(struct process *process);
/* Its `cpu_ms` alone, which costs less. */
int64_t process_cpu_ms(struct process *process);

/*
 * A sealed copy of the standby, of which a kernel has one at a time. Expect it before it is forked, name it
 * by the pid that it knows itself by, and end it before closing the kernel. It counts towards no limit. It is
 * killed if it grows to twice the memory limit or crowds out the session's threads, and before any standby
 * when the host runs short. process_set_copy is false if there is no such process.
 */
void process_expect_copy(struct process *kernel);
bool process_set_copy(struct process *kernel, int pid);
void process_end_copy(struct process *kernel);
/* It lives on, and counts towards the limits like any other process. */
void process_forget_copy(struct process *kernel);
struct process_usage process_copy_usage(const struct process *kernel);
bool process_copy_is_runnable(const struct process *kernel);

/* Whether none of its processes has been seen to run since that time of the loop's. */
bool sandbox_is_still_since(const struct sandbox *sandbox, uint64_t since_ms);

#endif
