/* Building a live copy's sandbox and kernel, and holding its original's namespaces. */
#include "worker/launcher/nesting.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/launcher/inspection.h"
#include "worker/volume/beneath.h"
#include "worker/volume/layers.h"

bool launcher_allows_nesting(const struct launcher *launcher)
{
    return launcher->tier->has_mounts && settings_flag(launcher->settings, "sandbox.live_fork");
}

const char *sandbox_why_no_copies(const struct sandbox *sandbox)
{
    if (!sandbox->launcher->tier->has_mounts)
        return "Live copies need the bubblewrap sandbox, and this worker has none.";
    if (!launcher_allows_nesting(sandbox->launcher))
        return "The operator has turned live copies off (sandbox.live_fork).";
    return sandbox->built && !sandbox->destroyed ? NULL : "The original's sandbox has ended.";
}

bool sandbox_can_see_layers(const struct sandbox *sandbox)
{
    /* An enclosure's sandboxes are built beneath its user namespace, from where no view can be entered. */
    return !sandbox->environment->origins;
}

struct sandbox *nesting_root(const struct sandbox *sandbox)
{
    while (sandbox->nest.original)
        sandbox = sandbox->nest.original;
    return (struct sandbox *)sandbox;
}

bool sandbox_has_relatives(const struct sandbox *sandbox)
{
    if (!sandbox->nest.original && sandbox->nest.copies == 0)
        return false;
    const struct sandbox *root = nesting_root(sandbox), *other;
    TAILQ_FOREACH(other, &sandbox->launcher->watched, watchdog.link)
    if (other != sandbox && nesting_root(other) == root)
        return true;
    return false;
}

/*
 * Linux counts a copy's processes against its original's RLIMIT_NPROC too. So that rises to its hard limit,
 * and the original's own processes are left to the watchdog.
 */
static void make_room_for_copies(struct sandbox *original)
{
    struct inspection *inspection = inspection_new(original);
    process_tree_read(&inspection->tree, inspection->roots, inspection->root_count);
    for (size_t i = 0; i < inspection->tree.count; i++) {
        struct rlimit limit;
        pid_t pid = inspection->tree.members[i].pid;
        if (prlimit(pid, RLIMIT_NPROC, NULL, &limit) == 0)
            prlimit(pid, RLIMIT_NPROC, &(struct rlimit){limit.rlim_max, limit.rlim_max}, NULL);
    }
    inspection_free(inspection);
}

void nesting_join(struct sandbox *copy, struct sandbox *original)
{
    sandbox_hold(original);
    copy->nest.original = original;
    if (original->nest.copies++ == 0)
        make_room_for_copies(original);
}

void nesting_leave(struct sandbox *copy)
{
    struct sandbox *original = copy->nest.original;
    if (!original)
        return;
    copy->nest.original = NULL;
    if (--original->nest.copies == 0 && original->destroyed)
        sandbox_take_down(original, NULL);
    sandbox_release(original);
}

bool nesting_keeps_namespaces(const struct sandbox *sandbox)
{
    return sandbox->destroyed && sandbox->built && sandbox->nest.copies > 0;
}

/* A mount beneath the folder is someone else's. */
static int remove_own_file(void *top, const struct walk_entry *entry)
{
    if (entry->status.st_dev != ((const struct stat *)top)->st_dev)
        return WALK_PAST;
    if (S_ISREG(entry->status.st_mode))
        unlinkat(entry->folder, entry->name, 0);
    return WALK_ON;
}

/* With its keepers gone, what is left in the sandbox descends from its process 1. No copy's process does. */
static void empty_out(struct pool_job *job)
{
    static const char *const in_memory[] = {"tmp", "dev/shm"};
    const struct inspection *inspection = inspection_of(job);
    kill_tree(job);
    for (size_t i = 0; i < COUNT_OF(in_memory); i++) {
        char *path = text_format("/proc/%d/root/%s", inspection->init_pid, in_memory[i]);
        int folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        struct stat own;
        if (folder >= 0 && fstat(folder, &own) == 0)
            beneath_walk(folder, &(struct walker){.visit = remove_own_file}, &own);
        descriptor_close(&folder);
        free(path);
    }
}

static void on_emptied(struct pool_job *job)
{
    struct inspection *inspection = inspection_of(job);
    inspection->sandbox->nest.is_emptied = inspection->dead == 0;
    inspection_free(inspection);
}

void nesting_note_release(struct sandbox *sandbox)
{
    int for_namespaces = sandbox->nest.copies + !!sandbox->container.reports + !!sandbox->connector.reports;
    if (!sandbox->volume || !nesting_keeps_namespaces(sandbox) || sandbox->references > for_namespaces)
        return;
    if (!sandbox->nest.is_emptied) {
        thread_pool_submit(sandbox->launcher->disk_threads, &inspection_new(sandbox)->job, empty_out,
                           on_emptied);
        return;
    }
    volume_release(sandbox->volume);
    sandbox->volume = NULL;
}

/* The folders that end with the sandbox, as code inside names them. */
static json_t *temporary_folders(const struct sandbox *sandbox)
{
    json_t *folders = json_pack("[s s]", "/tmp", "/dev/shm");
    for (size_t i = 0; i < json_array_size(sandbox->confinement.grants); i++) {
        const json_t *grant = json_array_get(sandbox->confinement.grants, i);
        const char *host = json_get_text(grant, "host");
        if (host && path_is_within(host, sandbox->folder) &&
            text_equal(json_get_text(grant, "inner"), sandbox->cwd))
            ADD_STRINGS(folders, sandbox->cwd);
    }
    return folders;
}

static void add_memory_step(json_t *argv, const char *path, int64_t bytes)
{
    char size[24];
    snprintf(size, sizeof size, "%lld", (long long)bytes);
    ADD_STRINGS(argv, "memory", size, path);
}

static void carry_if_beneath(json_t *argv, const char *path)
{
    if (path_is_within(path, INNER_HOME) || path_is_within(path, "/tmp") || path_is_within(path, "/dev/shm"))
        ADD_STRINGS(argv, "carry", "-", path);
}

/* The copy has its original's options, and so the same root and mounts. Only its own folders are mounted
 * anew. */
static json_t *nest_command(const struct sandbox *sandbox, const json_t *grants)
{
    const struct confinement *confinement = &sandbox->confinement;
    json_t *argv = json_array();
    ADD_STRINGS(argv, sandbox->launcher->keeper, "nest", INNER_RUNTIME "/kernelgate_kernel/keeper");
    ADD_STRINGS(argv, INNER_RUNTIME "/session.bpf");
    add_memory_step(argv, "/tmp", confinement->tmp_bytes);
    add_memory_step(argv, "/dev/shm", confinement->shared_memory_bytes);
    for (size_t i = 0; i < json_array_size(grants); i++) {
        const json_t *grant = json_array_get(grants, i);
        const char *host = json_get_text(grant, "host"), *inner = json_get_text(grant, "inner");
        if (host)
            ADD_STRINGS(argv, json_get_integer(grant, "access", 0) == ACCESS_WRITE ? "write" : "read", host,
                        inner);
        else
            carry_if_beneath(argv, inner);
    }
    for (size_t i = 0; i < json_array_size(sandbox->environment->shared_paths); i++)
        carry_if_beneath(argv, json_string_value(json_array_get(sandbox->environment->shared_paths, i)));
    return argv;
}

bool nesting_start_container(struct sandbox *sandbox, const json_t *grants,
                             const struct report_events *events)
{
    const struct sandbox *original = sandbox->nest.original;
    char mounts[48];
    snprintf(mounts, sizeof mounts, "/proc/%d/ns/mnt", nesting_root(sandbox)->init_pid);
    struct confinement given = {.mount_count = volume_view(sandbox->volume) >= 0 ? 3 : 2};
    given.mount_fds[0] = (int)syscall(SYS_pidfd_open, original->init_pid, 0);
    given.mount_fds[1] = given.mount_fds[0] < 0 ? -1 : open(mounts, O_RDONLY | O_CLOEXEC);
    given.mount_fds[2] = volume_view(sandbox->volume);
    json_t *argv = nest_command(sandbox, grants);
    bool started = given.mount_fds[1] >= 0 && helper_start(&sandbox->container, sandbox->launcher->loop,
                                                           events, sandbox, argv, NULL, "/", &given);
    int error = errno;
    json_decref(argv);
    descriptor_close(&given.mount_fds[0]);
    descriptor_close(&given.mount_fds[1]);
    errno = error;
    return started;
}

void sandbox_set_kernel_source(struct sandbox *sandbox, const struct kernel_source *source)
{
    sandbox->nest.source = *source;
    sandbox->nest.awaits_kernel = true;
}

json_t *nesting_task(const struct sandbox *sandbox)
{
    json_t *task = task_new(sandbox, "copy"), *temporary = temporary_folders(sandbox),
           *own = json_copy(temporary);
    ADD_STRINGS(own, INNER_PACKAGES);
    if (!volume_is_outside(sandbox->volume))
        ADD_STRINGS(own, INNER_HOME);
    json_object_update_new(task, json_pack("{so so sb sb}", "temporary", temporary, "own", own, "from_mark",
                                           sandbox->nest.source.is_mark, "layered",
                                           volume_view(sandbox->volume) >= 0));
    return task;
}

void nesting_order_kernel(struct process *kernel)
{
    const struct kernel_source *source = &kernel->sandbox->nest.source;
    int fds[] = {(int)syscall(SYS_pidfd_open, kernel->sandbox->init_pid, 0), kernel->far_control,
                 kernel->far_output, kernel->far_errors};
    bool ordered = fds[0] >= 0 && reports_send(kernel->reports, '.', fds, COUNT_OF(fds)) &&
                   source->order(source->context, kernel->far_reports);
    descriptor_close(&fds[0]);
    struct failure failure;
    failure_set(&failure, FAILURE_CONFLICT, "The state that it was to be forked from is gone.");
    if (ordered)
        process_on_sent(kernel);
    else
        process_end(kernel, &failure);
}

void nesting_admit_kernel(const struct process *kernel)
{
    const struct sandbox *sandbox = kernel->sandbox;
    proc_set_oom_score(kernel->pid, sandbox->launcher->kernel_oom_score);
    proc_set_oom_score(kernel->keeper_pid, proc_oom_score(getpid()));
    /* The point may have been kept to its original's share of the CPUs. */
    const struct sandbox *original = sandbox->nest.original;
    if (original && original->cpu.pinned && !json_object_get(sandbox->env, "SANDBOX_CPUS"))
        sched_setaffinity(kernel->pid, sizeof sandbox->launcher->cpus, &sandbox->launcher->cpus);
}
