/* A kernel's relatives: the processes that a cell started, and its points. */
#include "worker/launcher/internal.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"

enum {
    CPU_TICK_MS = 10,
    MAX_NAMES = 100,
    PID_LIMIT = 1 << 22, /* Linux's own. */
};

void process_begin_cell(struct process *kernel)
{
    kernel->cell_start = proc_mark_now();
    kernel->in_cell = kernel->sandbox->cpu.began_cell = true;
    /* The last reading will do for the start of this cell, and for its end if that comes within a tick. */
    if (kernel->running && proc_cpu_ns(kernel->pid) - kernel->cpu_read_at_ns < CPU_TICK_MS * INT64_C(1000000))
        kernel->cpu_due_ms = uv_now(kernel->sandbox->launcher->loop) + CPU_TICK_MS;
    kernel->usage.memory_bytes = 0;
    watchdog_wake(kernel->sandbox);
}

void process_end_cell(struct process *kernel)
{
    kernel->in_cell = false;
}

static struct process_tree read_tree(const struct process *process)
{
    struct process_tree tree = {0};
    process_tree_read(&tree, &process->keeper_pid, process->keeper_pid > 0);
    return tree;
}

/* The kernel's own forks are orphans, made by a child that signals no exit. Any other fork is a cell's. */
static void add_name(json_t *names, const struct process *kernel, pid_t pid, pid_t parent)
{
    char unless[PROC_TEXT_SIZE] = "", text[PROC_TEXT_SIZE];
    if (json_array_size(names) == MAX_NAMES)
        return;
    if (parent != kernel->pid || !proc_signals_exit(pid))
        proc_command_line(kernel->pid, unless);
    if (!proc_name_unless(pid, unless, text))
        return;
    json_t *name = json_from_bytes(text, strlen(text));
    if (!json_array_has_text(names, json_string_value(name)))
        json_array_append(names, name);
    json_decref(name);
}

/* `names` may be NULL. */
static void signal_since(struct process *kernel, struct proc_mark start, int signal, json_t *names)
{
    /* Listed first, or a child started to clean up after the signal would get it too. */
    struct process_tree tree = read_tree(kernel);
    /* A process is the cell's only if it and its ancestors below the kernel all began after the cell did.
     * That spares what a server from an earlier cell has started since. */
    bool *in_line = memory_new(tree.count + 1);
    for (size_t i = 0; kernel->running && i < tree.count; i++) {
        const struct tree_member *member = &tree.members[i];
        if (member->parent < 0 || member->pid == kernel->pid) {
            in_line[i] = true;
        } else if (in_line[member->parent] && !points_find(&kernel->points, member->inner_pid) &&
                   member->pid != kernel->copy.pid && proc_began_after(member->pid, start)) {
            in_line[i] = true;
            if (names)
                add_name(names, kernel, member->pid, tree.members[member->parent].pid);
        }
    }
    process_signal(kernel, signal);
    for (size_t i = 0; i < tree.count; i++)
        if (in_line[i] && tree.members[i].parent >= 0 && tree.members[i].pid != kernel->pid)
            kill(tree.members[i].pid, signal);
    free(in_line);
    process_tree_free(&tree);
}

void process_signal_cell(struct process *kernel, int signal)
{
    signal_since(kernel, kernel->cell_start, signal, NULL);
}

int64_t process_cell_start(const struct process *kernel)
{
    return kernel->cell_start.tick * PID_LIMIT + kernel->cell_start.last_pid;
}

json_t *process_kill_since(struct process *kernel, int64_t cell_start)
{
    json_t *names = json_array();
    if (cell_start == 0)
        process_signal(kernel, SIGKILL);
    else
        signal_since(kernel, (struct proc_mark){cell_start / PID_LIMIT, (pid_t)(cell_start % PID_LIMIT)},
                     SIGKILL, names);
    return names;
}

pid_t process_find_relative(const struct process *kernel, pid_t inner_pid)
{
    if (inner_pid <= 0)
        return 0;
    struct process_tree tree = read_tree(kernel);
    const struct tree_member *relative = process_tree_find(&tree, inner_pid);
    pid_t pid = relative ? relative->pid : 0;
    process_tree_free(&tree);
    return pid;
}

int64_t process_cpu_ms(struct process *process)
{
    /* Linux counts it in ticks, so reading it again within one tells a tight loop of cells nothing. */
    uint64_t now = uv_now(process->sandbox->launcher->loop);
    if (!process->running || now < process->cpu_due_ms)
        return process->usage.cpu_ms;
    process->cpu_due_ms = now + CPU_TICK_MS;
    process->cpu_read_at_ns = proc_cpu_ns(process->pid);
    int64_t cpu_ms = proc_family_cpu_ms(process->pid);
    if (cpu_ms >= 0)
        process->usage.cpu_ms = cpu_ms;
    return process->usage.cpu_ms;
}

bool sandbox_kernel_is_sleeping(const struct sandbox *sandbox)
{
    return sandbox->kernel && sandbox->kernel->running && proc_is_sleeping(sandbox->kernel->pid);
}

int64_t process_own_bytes(struct process *process)
{
    if (process->memory_fd < 0)
        process->memory_fd = proc_open_memory(process->pid);
    return proc_read_own_bytes(process->memory_fd);
}

struct process_usage process_usage(struct process *process)
{
    process_cpu_ms(process);
    int64_t bytes = process->running ? process_own_bytes(process) : 0;
    if (bytes > process->usage.memory_bytes)
        process->usage.memory_bytes = bytes;
    return process->usage;
}
